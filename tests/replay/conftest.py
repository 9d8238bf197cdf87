import pytest
from support.story import play


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """The story's log. Tests only read it."""
    return play(tmp_path_factory.mktemp("story"))
