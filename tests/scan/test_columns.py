import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.core.errors import OczyError
from oczy.core.settings import ScanSettings
from oczy.scan.columns import Columns
from oczy.scan.dates import read_dates

HOUR = timedelta(hours=1)
SPELLINGS = {
    "iso": lambda time: time.isoformat(),
    "zulu": lambda time: f"{time:%FT%TZ}",
    "seconds": lambda time: str(time.replace(tzinfo=UTC).timestamp()),
    "milliseconds": lambda time: f"{time.replace(tzinfo=UTC).timestamp():.0f}000",
    "nanoseconds": lambda time: f"{time.replace(tzinfo=UTC).timestamp():.0f}000000000",
    "spreadsheet": lambda time: str((time - datetime(1899, 12, 30)).total_seconds() / 86400),
    "compact": lambda time: f"{time:%Y%m%d%H%M%S}",
    "slashes": lambda time: f"{time:%Y/%m/%d %T}",
    "words": lambda time: f"{time:%B %d, %Y %I:%M:%S %p}",
    "mail": lambda time: f"{time:%a, %d %b %Y %T} GMT",
    "javascript": lambda time: f"{time + HOUR:%a %b %d %Y %T} GMT+0100 (Central European Standard Time)",
    "named offset": lambda time: f"{time - 9 * HOUR:%F %T} UTC-09:00",
    "go": lambda time: f"{time + HOUR:%F %T}.000000001 +0100 CET m=+0.01",
    "access log": lambda time: f"{time + HOUR:%d/%b/%Y:%T} +0100",
}
TIMES = st.datetimes(datetime(2020, 1, 1), datetime(2090, 1, 1)).map(lambda it: it.replace(microsecond=0))


@given(TIMES, st.sampled_from(sorted(SPELLINGS)), st.sampled_from([None, True, False]))
def test_every_spelling_of_a_time_gives_that_time(time, spelling, day_first):
    (read,) = read_dates([SPELLINGS[spelling](time)], "when", day_first).values()
    assert abs((read - time).total_seconds()) < 0.01


@given(st.text(max_size=30) | st.from_regex(r"[\d:./TZ+e -]{1,30}", fullmatch=True))
def test_no_text_breaks_the_reading_of_dates(text):
    (read,) = read_dates([text], "when", True).values()
    assert read is None or 2010 <= read.year < 2100


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (["03/04/2026", "25/04/2026"], datetime(2026, 4, 3)),
        (["3.4.26 10:30", "25.4.26 10:30"], datetime(2026, 4, 3, 10, 30)),
        (["03/04/2026", "04/25/2026"], datetime(2026, 3, 4)),
        (["04/04/2026"], datetime(2026, 4, 4)),
        (["2026-03-04", "25/04/2026"], datetime(2026, 3, 4)),
        (["2026-03-04T23:30:00-02:00"], datetime(2026, 3, 5, 1, 30)),
        (["10:30"], None),
        (["1234"], None),
    ],
)
def test_the_column_says_whether_the_day_comes_first(values, first):
    assert read_dates(values, "when", None)[values[0]] == first


@pytest.mark.parametrize("values", [["03/04/2026", "05/04/2026"], ["25/04/2026", "04/25/2026"]])
def test_dates_that_could_be_read_either_way_are_not_guessed(values):
    with pytest.raises(OczyError, match=r"column 'when'.*scan\.day_first"):
        read_dates(values, "when", None)


def columns(*extras, **settings):
    return Columns((("c", at, json.dumps(it)) for at, it in enumerate(extras)), ScanSettings(**settings))


def test_a_value_is_one_slice_in_any_case_or_unicode_form():
    spellings = ["cafe\u0301", "café", "CAFÉ", "café", "\uff43\uff41\uff46é", "cafe"]
    found = columns(*({"team": each} for each in spellings), by=["team"])
    assert found.slices() == {"team": ["café"] * 5 + ["cafe"]}


def test_columns_are_found_however_they_are_spelt_and_nested():
    found = columns(
        {"Prompt Version": "V1", "meta": {"model": "a", "createdAt": "2026-01-05"}, "stars": 4.0},
        {"prompt_version": "v1 ", "served_at": "2026-01-06", "stars": 4},
        {"prompt_version": "v1", "stars": False, "date": "soon"},
        by=["promptVersion", "meta.model", "stars", "position"],
    )
    assert found.slices() == {
        "Prompt Version": ["v1"] * 3,
        "meta.model": ["a", None, None],
        "stars": ["4", "4", "false"],
        "position": ["0", "1", "2"],
    }
    assert found.times() == (
        [datetime(2026, 1, 5), datetime(2026, 1, 6), None],
        ["meta.createdAt", "served_at", None],
    )


@pytest.mark.parametrize("other", [{"user": {"created_at": "2020-01-01"}}, {"time": 45210}, {"date": "soon"}])
def test_another_column_with_the_name_of_a_time_is_not_taken_for_the_turns(other):
    found = columns(other | {"ts": "2026-01-05"}, other | {"ts": "yesterday"}, other)
    assert found.times() == ([datetime(2026, 1, 5), None, None], ["ts", "ts", None])


def test_a_column_that_few_turns_have_does_not_cost_the_others_their_dates():
    day = {"date": "2026-01-05"}
    assert columns(day | {"timestamp": "2026-01-05"}, day, day).times()[1] == ["timestamp", "date", "date"]


def test_durations_are_no_dates_though_a_few_could_be():
    assert columns({"time": 45210}, {"time": 310}, {"time": 1200}).times() == ([None] * 3, [None] * 3)


def test_a_named_column_of_times_must_have_a_date():
    found = columns({"at": "5 Jan 2026", "date": "2020-01-01"}, time="at")
    assert found.times() == ([datetime(2026, 1, 5)], ["at"])
    with pytest.raises(OczyError, match="no value of column 'at' is a date"):
        columns({"at": "noon"}, time="at").times()
