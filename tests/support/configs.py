"""Short ways to write a queue config."""

import pytest
from schedlog.scheduler.core.config import ConfigError, parse_config


def partition(fields):
    return f"partitions: [{{{fields}}}]"


def below_root(children, root="", rules=""):
    return partition(f"placementrules: [{rules}], queues: [{{name: root, queues: [{children}], {root}}}]")


def problems(text, **options):
    with pytest.raises(ConfigError) as caught:
        parse_config(text, **options)
    return caught.value.problems
