"""The files that come with Alibaba's and YARN's traces, named for an error when one is given in the wrong place."""

from typing import Final

from . import openb, sls

_KINDS: Final = (
    (openb.looks_like_openb, "the pods of Alibaba's GPU trace, which `simulate` takes as its trace"),
    (sls.looks_like_sls, "a trace for YARN's simulator, which `simulate` takes as its trace"),
    (openb.looks_like_openb_nodes, "the nodes of Alibaba's GPU trace, which `simulate` takes as --nodes"),
    (sls.looks_like_sls_nodes, "a node file for YARN's simulator, which `simulate` takes as --nodes"),
    (openb.looks_like_alibaba_batch, "Alibaba's 2017 batch trace, which is not read: its memory has no unit"),
    (sls.looks_like_sls_recipe, "a recipe for random jobs (YARN's SYNTH form), which is not a trace"),
    (sls.looks_like_rumen, "a Rumen job history, which Hadoop's rumen2sls.sh turns into the SLS JSON form"),
    (sls.looks_like_capacity_scheduler, "YARN's capacity-scheduler.xml, which holds queues; --config takes YAML"),
)


def lookalike_of(head: str) -> str | None:
    """What a file that starts so looks like."""
    return next((title for matches, title in _KINDS if matches(head)), None)
