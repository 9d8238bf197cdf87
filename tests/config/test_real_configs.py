"""Configs from public projects, against YuniKorn's own verdict on each and the queues that it made of it."""

import json

import pytest
from schedlog.scheduler.core.config import ConfigError, parse_config, unwrap_config
from support.data import SHARED_DATA

FOLDER = SHARED_DATA / "queues"
VERDICTS = json.loads((FOLDER / "verdicts.json").read_text()) if FOLDER.exists() else {}
FIRST_ERRORS = {
    "core-limit.yaml": "limit-lone-wildcard",
    "core-queues-2019.yaml": "syntax",
    "k8shim-conf-2019.yaml": "syntax",
}


def tree(config):
    return {each.queue: {"leaf": each.leaf, "max": each.max, "guaranteed": each.guaranteed} for each in config.queues}


@pytest.mark.parametrize("name", VERDICTS)
def test_agrees_with_yunikorn(name):
    text, verdict = (FOLDER / name).read_text(), VERDICTS[name]
    if not verdict["valid"]:
        with pytest.raises(ConfigError) as caught:
            parse_config(text)
        assert caught.value.code == FIRST_ERRORS[name]
        return
    assert tree(parse_config(text)) == verdict["queues"]
    for partition, queues in verdict.get("other_partitions", {}).items():
        assert tree(parse_config(text, partition)) == queues
    bare = unwrap_config(text)
    assert unwrap_config(bare) == bare
    assert parse_config(bare).queues == parse_config(text).queues
