"""Says what a file looks like when it is not what a command or an option takes."""

import re
from typing import Final

from ...common.options import option
from . import openb, sls

# The files that come with Alibaba's and YARN's traces.
_KINDS: Final = (
    (openb.looks_like_openb, "the pods of Alibaba's GPU trace, which `simulate` takes as its trace"),
    (sls.looks_like_sls, "a trace for YARN's simulator, which `simulate` takes as its trace"),
    (openb.looks_like_openb_nodes, "the nodes of Alibaba's GPU trace, which `simulate` takes as {nodes}"),
    (sls.looks_like_sls_nodes, "a node file for YARN's simulator, which `simulate` takes as {nodes}"),
    (openb.looks_like_alibaba_batch, "Alibaba's 2017 batch trace, which is not read: its memory has no unit"),
    (sls.looks_like_sls_recipe, "a recipe for random jobs (YARN's SYNTH form), which is not a trace"),
    (sls.looks_like_rumen, "a Rumen job history, which Hadoop's rumen2sls.sh turns into the SLS JSON form"),
    (sls.looks_like_capacity_scheduler, "YARN's capacity-scheduler.xml, which holds queues; {config} takes YAML"),
)

# The first that matches the start of the file.
_SIGNS: Final = (
    (r"\A\s*\Z", "an empty file"),
    (r"\APK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as text"),
    (r"\A(BZh|.7zXZ|\(./)|\A[\s\S]{257}ustar", "an archive that is not plain gzip; unpack it"),
    (r"\x00", "binary data, not UTF-8 text; if it is text, save it as UTF-8"),
    (r"\A\s*<", "XML or HTML"),
    (r'"type"\s*:\s*"(Node|App|Ask|Config|Release|Time)[A-Z]', "a scenario file, which is for `schedlog run`"),
    (r"(?m)^\s*partitions\s*:", "a queues.yaml, which is for {config}"),
    (r"\A\s*[\[{]", "JSON of another kind"),
    (r"\A\s*[^,;|\t\n]*[,;|\t]", "a table with other columns; for an sacct export with no header, give {columns}"),
)


def _with_options(text: str) -> str:
    return text.format_map({name: option(name) for name in ("nodes", "config", "columns")})


def lookalike_of(head: str) -> str | None:
    """Names the file of Alibaba's or YARN's traces that starts like this, if there is one."""
    return next((_with_options(title) for matches, title in _KINDS if matches(head)), None)


def describe(head: str) -> str:
    """Says in a few words what a file that starts like this seems to be."""
    signs = (_with_options(what) for sign, what in _SIGNS if re.search(sign, head[:8192]))
    return lookalike_of(head) or next(signs, "text of another kind")
