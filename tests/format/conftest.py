import shutil

import pytest
from support.releases import FROZEN, later_release


@pytest.fixture
def frozen(tmp_path):
    """A copy of what 0.1.0 stored, to write to."""
    return shutil.copytree(FROZEN / "0.1.0", tmp_path / "frozen")


@pytest.fixture(scope="session")
def later(tmp_path_factory):
    return later_release(tmp_path_factory.mktemp("later"))
