from datetime import date

import pytest
from schedlog import api
from schedlog.common.errors import SchedlogError
from schedlog.common.moments import AtSeq, AtTime, Offset, parse_moment, resolve_moment
from support.cli import run_cli

NINE = AtTime(1_772_355_600_000)  # 2026-03-01T09:00:00Z


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("#120", AtSeq(120)),
        (" #100,000 ", AtSeq(100_000)),
        ("2026-03-01T09:00:00Z", NINE),
        ("2026-03-01t09:00z", NINE),
        ("2026-03-01 09:00:00 UTC", NINE),
        ("2026/3/1 9:00", NINE),
        ("2026-03-01 10:00:00 +0100", NINE),
        ("20260301T090000Z", NINE),
        ("2026-03-01T09:00:00.250Z", AtTime(NINE.time_ms + 250)),
        ("2026-03-01", AtTime(NINE.time_ms - 9 * 3_600_000)),
        (date(2026, 3, 1), AtTime(NINE.time_ms - 9 * 3_600_000)),
        ("-2h", Offset(7_200_000, from_end=True)),
        ("-1H30M", Offset(5_400_000, from_end=True)),
        ("+1.5 days", Offset(129_600_000, from_end=False)),
        ("+250ms", Offset(250, from_end=False)),
    ],
)
def test_spellings(text, moment):
    assert parse_moment(text) == moment


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("120", "'#120' for a seq"),
        ("", "'#120' for a seq"),
        ("2h", "-2h"),
        ("-2", "a number and one of"),
        ("-2y", "a number and one of"),
        ("01/03/2026", "put the year first"),
        ("2026-13-01", "month must be in 1..12"),
        ("#" + "9" * 5000, "is not a moment"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(SchedlogError) as refusal:
        parse_moment(text)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("command", "option"),
    [(["state"], "--at"), (["why", "huge"], "--at"), (["events"], "--to"), (["usage"], "--to"), (["waits"], "--to")],
)
def test_now_is_the_end_of_a_virtual_log(story, command, option):
    arguments = [command[0], story, *command[1:], "--json"]
    assert run_cli(*arguments, option, "now", expect=0).stdout == run_cli(*arguments, expect=0).stdout


@pytest.mark.parametrize(
    ("text", "first", "last", "meant"),
    [
        ("9:22", "2026-03-02T09:00", "2026-03-02T10:00", "2026-03-02T09:22"),
        ("9:22:30", "2026-03-02T09:00", "2026-03-02T10:00", "2026-03-02T09:22:30"),
        ("23:00", "2026-03-02T09:00", "2026-03-02T10:00", "2026-03-02T23:00"),
        ("10:22 +01:00", "2026-03-02T09:00", "2026-03-02T10:00", "2026-03-02T09:22"),
        ("01:00", "2026-03-02T22:00", "2026-03-03T06:00", "2026-03-03T01:00"),
        ("12:00", "2026-03-02T22:00", "2026-03-04T06:00", "2026-03-03T12:00"),
    ],
)
def test_a_time_of_day_is_on_the_only_day_that_fits(text, first, last, meant):
    ends = (lambda end=end: parse_moment(end).time_ms for end in (first, last))
    assert resolve_moment(text, *ends) == parse_moment(meant)


@pytest.mark.parametrize(("last", "cause"), [("2026-03-03T06:00", "on no day"), ("2027-01-01", "more than once")])
def test_a_time_of_day_that_fits_no_single_day_is_refused(last, cause):
    ends = (lambda end=end: parse_moment(end).time_ms for end in ("2026-03-02T22:00", last))
    with pytest.raises(SchedlogError, match=f"{cause}.*Put the date first"):
        resolve_moment("12:00", *ends)


@pytest.mark.parametrize(("command", "option"), [("state", "--at"), ("events", "--to"), ("usage", "--to")])
def test_the_commands_take_a_time_of_day(story, command, option):
    with api.open_log(story) as log:
        full = api.iso_time(log.span().first_ms + 1000)
    short, long = (run_cli(command, story, "--json", option, when, expect=0) for when in (full[11:-1], full))
    assert short.stdout == long.stdout
