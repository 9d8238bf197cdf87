"""Imports Apache YuniKorn's events and state dumps, from files or from a running scheduler.

YuniKorn keeps its event records in a ring buffer, so some may be lost, and each says less than an event of a log must.
An import therefore works in stages:

1. `documents` or `rest` reads the records, and `ranges` joins them into contiguous ranges with known gaps.
2. `versions` rewrites the records of older releases in today's form.
3. After a gap, `reconciling` works out what was alive when the records resume.
4. `translation` turns each record into events, asking `lookahead` for what the record leaves out.
5. At each state dump, `reconciling` reports where the log disagrees, and makes the log follow the dump.

`history` drives stages 2 to 5, which change the log through `reconciled_state`. Guesses are marked `inferred`.
The records and all that grows with them are kept on disk, in the containers of `scratch`.
"""

from .documents import looks_like_yunikorn
from .from_files import import_yunikorn
from .live import follow_yunikorn

__all__ = ["follow_yunikorn", "import_yunikorn", "looks_like_yunikorn"]
