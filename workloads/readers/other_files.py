"""Say what a file looks like when it is in none of the formats that are read."""

import re
from typing import Final

from .lookalikes import lookalike_of

# The first that matches the start of the file.
_SIGNS: Final = (
    (r"\A\s*\Z", "an empty file"),
    (r"\APK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as text"),
    (r"\A(BZh|.7zXZ|\(./)|\A[\s\S]{257}ustar", "an archive that is not plain gzip; unpack it"),
    (r"\A\udcff\udcfe|\A\udcfe\udcff", "UTF-16, not UTF-8 text; save it as UTF-8"),
    (r"\x00", "binary data"),
    (r"\A\s*<", "XML or HTML"),
    (r'"type"\s*:\s*"(Node|App|Ask|Config|Release|Time)[A-Z]', "a scenario file, which is for `schedlog run`"),
    (r"(?m)^\s*partitions\s*:", "a queues.yaml, which is for --config"),
    (r"\A\s*[\[{]", "JSON of another kind"),
    (r"\A\s*[^,;|\t\n]*[,;|\t]", "a table with other columns; for an sacct export with no header, give --columns"),
)


def describe(head: str) -> str:
    signs = (what for sign, what in _SIGNS if re.search(sign, head[:8192]))
    return lookalike_of(head) or next(signs, "text of another kind")
