from functools import cache

import pytest
from support.auditing import Forgery, play_scenario


@pytest.fixture(scope="session")
def good_log(tmp_path_factory):
    """`good_log("incidents/node-name-reused")` is that scenario's log, played once."""
    folder = tmp_path_factory.mktemp("good")
    return cache(lambda name: play_scenario(name, folder))


@pytest.fixture
def forge(good_log, tmp_path):
    """`forge("incidents/node-name-reused")` is a Forgery of it."""
    return lambda name: Forgery(good_log(name), tmp_path)
