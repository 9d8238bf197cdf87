"""Converts cycles to an Arrow table with Arrow's Avro reader, which is ten times as fast as decoding in Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
from datafusion import SessionContext

from ..common.errors import SchedlogError
from ..journal import Cycle
from ..journal.directory.container import SYNC_BYTES, write_block, write_header

_SYNC: Final = bytes(SYNC_BYTES)


def events_table(cycles: Sequence[Cycle], scratch: Path) -> pa.Table:
    """Converts neighbouring cycles of one schema. The reader takes only files, so they pass through `scratch`."""
    first_seq, last_seq = cycles[0].first_seq, cycles[-1].last_seq
    # The same bytes, but read as times without a zone.
    schema_text = cycles[0].codec.schema_text.replace('"timestamp-millis"', '"local-timestamp-millis"')
    with scratch.open("wb") as file:
        file.write(write_header(schema_text, _SYNC))
        file.write(write_block(last_seq - first_seq + 1, [cycle.data for cycle in cycles], _SYNC))
    try:
        context: Any = SessionContext()
        table: pa.Table = context.read_avro(scratch.as_uri()).to_arrow_table()
        if table["seq"].to_pylist() != list(range(first_seq, last_seq + 1)):
            raise ValueError("the seqs do not run on")
    except Exception as error:  # DataFusion raises no narrower type.
        # A chain can be valid around bytes that are no events. The journal's decoder says where.
        for cycle in cycles:
            cycle.events()
        raise SchedlogError(f"Cannot load seq {first_seq} to {last_seq}: {error}") from error
    finally:
        scratch.unlink()
    return table
