import pytest
from support.simulation.runner import play_seed


@pytest.fixture(scope="session")
def good_log(tmp_path_factory):
    """Only to be read."""
    log = tmp_path_factory.mktemp("evidence") / "log"
    play_seed(3, log)
    return log


@pytest.fixture
def damaged_log(good_log, tmp_path):
    """One letter is changed, well after the first cycle."""
    (segment,) = good_log.glob("*.avro")
    before, found, after = segment.read_bytes().rpartition(b"root.")
    assert found
    (log := tmp_path / "damaged").mkdir()
    (log / segment.name).write_bytes(before + b"ruut." + after)
    return log
