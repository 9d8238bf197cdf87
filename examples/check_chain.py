"""Check a log directory's hash chain without schedlog: python check_chain.py LOG [SEALED_HEAD...]"""

import hashlib
import io
import sys
from pathlib import Path

import fastavro

covered, seq, last, unseen = b"", 0, None, set(sys.argv[2:])
for path in sorted(Path(sys.argv[1]).glob("*.avro")):
    with path.open("rb") as file:
        for block in fastavro.block_reader(file):
            data = block.bytes_.getvalue()
            stream = io.BytesIO(data)
            for _ in range(block.num_records):
                start, seq = stream.tell(), seq + 1
                event = fastavro.schemaless_reader(stream, block.writer_schema)
                body = data[start : stream.tell()]
                if event["seq"] != seq:
                    sys.exit(f"FAILED: event {seq} has seq {event['seq']}")
                if event["type"] == "CycleCommitted":
                    claimed = event["cycle"]["length"], event["cycle"]["sha256"]
                    if claimed != (len(covered), hashlib.sha256(covered).hexdigest()):
                        sys.exit(f"FAILED: the cycle that ends at {seq} does not match its hash")
                    covered, last = bytearray(), (seq, hashlib.sha256(body).hexdigest())
                    unseen.discard(last[1])
                covered += body
if last is None or last[0] != seq or unseen:
    sys.exit(f"FAILED: the log never had the head {min(unseen)}" if unseen else "FAILED: no commit ends the log")
print(f"The chain holds: {seq} events, head {last[1]}")
