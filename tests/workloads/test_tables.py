"""The tables of every reader go through one parser, so these hold for traces and rates alike."""

import pytest
from schedlog.api import simulate
from schedlog.common.errors import SchedlogError
from schedlog.projections.rates import read_rates

PODS = "name,cpu_milli,memory_mib,creation_time,deletion_time,note\na,1000,1,0,10,{}\nb,1000,1,0,20,\n"


def simulate_pods(tmp_path, content):
    (tmp_path / "pods.csv").write_bytes(content)
    return simulate(tmp_path / "pods.csv", tmp_path / "log", nodes="1xvcore=2,memory=1Gi")


@pytest.mark.parametrize("note", ['"two\nlines"', '5" disk', "caf\xe9"])
def test_free_text_in_an_unused_column_loses_no_row(tmp_path, note):
    content = 'Pods, "as of March\n\n' + PODS.format(note)
    assert simulate_pods(tmp_path, content.encode("latin-1")).core_seconds == 30


def test_a_quote_that_never_closes_does_not_hide_the_later_rows(tmp_path):
    with pytest.raises(SchedlogError, match=r"line 2: a quote .* never closed"):
        simulate_pods(tmp_path, PODS.format('"open').encode())
    (tmp_path / "rates.csv").write_text('resource,rate,note\nvcore,1,"open\ngpu,2,\n')
    with pytest.raises(SchedlogError, match=r"line 2: a quote .* never closed"):
        read_rates(tmp_path / "rates.csv")


def test_a_byte_that_is_not_utf8_is_refused_at_its_line(tmp_path):
    (tmp_path / "rates.csv").write_bytes(b"resource,rate\r\nvcore,1\r\ngpu,\xa32\r\n")
    with pytest.raises(SchedlogError, match="line 3: this is not UTF-8"):
        read_rates(tmp_path / "rates.csv")
