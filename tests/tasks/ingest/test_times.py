from datetime import UTC, date, datetime

import pytest
from reading import read_column, read_text

from wayfolk.errors import InputError
from wayfolk.schemas import TIME, Schema
from wayfolk.tasks.desensitize.cells import Rules

BERLIN = Rules(timezone="Europe/Berlin")
TIMES = Schema({"time": TIME})


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def in_utc(times):
    return [time.astimezone(UTC) for time in times]


def test_dates_that_fit_both_orders_are_refused_until_the_job_settles_it(tmp_path):
    cells = ["01/02/2024", "03/02/2024"]
    with pytest.raises(InputError, match=r"(?s)both day first and month first.*time_format"):
        read_column(tmp_path, "time", cells)
    assert read_column(tmp_path, "time", cells, time_format="day_first")[0] == utc(2024, 2, 1)
    assert read_column(tmp_path, "time", cells, time_format="%m/%d/%Y")[0] == utc(2024, 1, 2)


def test_a_day_past_the_twelfth_settles_the_order_however_late_it_comes(tmp_path):
    times = read_column(tmp_path, "time", ["01/02/2024 10:00"] * 250_000 + ["01/13/2024 10:00"])
    assert times[0] == utc(2024, 1, 2, 10)


def test_spellings_may_be_mixed_in_one_column(tmp_path):
    cells = ["2024-03-05 07:00:00", "2024-03-05T07:00", "5 March 2024 7:00 am", "20240305070000"]
    cells += ["Tue, Mar 5, 2024 07:00", "2024年3月5日 7:00", "2024-03-05 12:30:00+05:30"]
    assert read_column(tmp_path, "time", cells, Rules("UTC")) == [utc(2024, 3, 5, 7)] * 7


def test_date_and_time_in_two_columns_may_have_lost_leading_zeros(tmp_path):
    text = "DAYS,TIMES\n20211025,213418\n20211026,61553\n20211026,7\n"
    rows, _ = read_text(tmp_path, text, TIMES, columns={"time": ["days", "times"]})
    expected = [
        utc(2021, 10, 25, 21, 34, 18),
        utc(2021, 10, 26, 6, 15, 53),
        utc(2021, 10, 26, 0, 0, 7),
    ]
    assert rows["time"].to_list() == expected


def test_an_hour_across_the_spring_change_is_an_hour(tmp_path):
    times = read_column(tmp_path, "time", ["2024-03-31 01:30", "2024-03-31 03:30"], BERLIN)
    assert in_utc(times) == [utc(2024, 3, 31, 0, 30), utc(2024, 3, 31, 1, 30)]


def test_offsets_tell_the_repeated_hour_apart(tmp_path):
    times = read_column(
        tmp_path, "time", ["2024-10-27 02:30+02:00", "2024-10-27 02:30+0100"], BERLIN
    )
    assert in_utc(times) == [utc(2024, 10, 27, 0, 30), utc(2024, 10, 27, 1, 30)]


def test_clock_times_that_are_repeated_or_skipped_are_counted(tmp_path):
    rows, reader = read_text(tmp_path, "time\n2024-10-27 02:30\n2024-03-31 02:30\n", TIMES, BERLIN)
    assert in_utc(rows["time"]) == [utc(2024, 10, 27, 0, 30)]
    assert "clocks repeat" in next(iter(reader.tally.notes))
    assert "clocks skip" in next(iter(reader.tally.rejected))


@pytest.mark.parametrize("cell", ["1711848600", "2024-03-31T01:30:00Z"])
def test_epoch_and_zoned_times_need_a_time_zone(tmp_path, cell):
    with pytest.raises(InputError, match="timezone = "):
        read_column(tmp_path, "time", [cell])


def test_small_numbers_are_times_only_when_the_job_says_so(tmp_path):
    with pytest.raises(InputError, match="no evident unit"):
        read_column(tmp_path, "time", ["184", "3920", "500000"])
    times = read_column(tmp_path, "time", ["184"], Rules("UTC"), time_format="epoch_s")
    assert times == [utc(1970, 1, 1, 0, 3, 4)]


def test_birth_dates_need_no_time_zone_and_may_have_two_digit_years(tmp_path):
    dates = read_column(tmp_path, "birth", ["25.12.85", "01.02.10", "1961-04-12", "19700101"])
    assert dates == [date(1985, 12, 25), date(2010, 2, 1), date(1961, 4, 12), date(1970, 1, 1)]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Fri Apr 03 01:37:00 +0200 2026", utc(2026, 4, 2, 23, 37)),
        ("[02/Mar/2026:00:20:37 +0000]", utc(2026, 3, 2, 0, 20, 37)),
        ("Mon Mar  2 08:00:00 2026", utc(2026, 3, 2, 8)),
        ("12JUN2024", utc(2024, 6, 12)),
        ("12JUN24:08:15:00", utc(2024, 6, 12, 8, 15)),
        *((month, utc(2026, 1, 1)) for month in ("202601", "2026-01", "01/2026", "Jan-26")),
    ],
)
def test_other_spellings(tmp_path, cell, expected):
    assert read_column(tmp_path, "time", [cell], Rules("UTC")) == [expected]


@pytest.mark.parametrize(
    ("cells", "key"),
    [
        (["260313081530", "260314081530"], "%y%m%d%H%M%S"),
        (["26/03/13 08:15:30", "26/03/14 08:15:30"], "year_first"),
        (["795082530", "795168930"], "epoch_2001"),
    ],
)
def test_march_2026_is_never_read_as_another_decade(tmp_path, cells, key):
    with pytest.raises(InputError, match=f'time_format = "{key}"'):
        read_column(tmp_path, "time", cells, Rules("UTC"))
    times = read_column(tmp_path, "time", cells, Rules("UTC"), time_format=key)
    assert times == [utc(2026, 3, day, 8, 15, 30) for day in (13, 14)]


def test_short_years_at_the_end_need_no_key(tmp_path):
    assert read_column(tmp_path, "time", ["13/03/26", "14/03/26"])[1] == utc(2026, 3, 14)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m",
        "%Y%m",
        "%b %Y",
        "%Y-%m-%d %H",
        "%d/%m/%Y %I%p",
        "%Y %j",
        "%Y%m%d%H%M%S%f",
        "%d.%m.%Y %H:%M:%S,%f",
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%A %d %B %Y",
        "%Y",
    ],
)
def test_a_pattern_reads_as_python_s_does(tmp_path, pattern):
    cell = f"{utc(2024, 3, 5, 15, 7, 9, 250_000):{pattern}}"
    expected = datetime.strptime(cell, pattern).replace(tzinfo=UTC)
    assert read_column(tmp_path, "time", [cell], Rules("UTC"), time_format=pattern) == [expected]


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %I:%M", "%Y-%m-%d %S"])
def test_a_pattern_that_gives_no_time_is_refused_by_its_key(tmp_path, pattern):
    with pytest.raises(InputError, match="time_format"):
        read_text(tmp_path, "time\n05/03/2024 03:07\n", TIMES, time_format=pattern)
