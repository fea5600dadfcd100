"""Prefect's scheduler runs a job's cron line at the times that Debian's cron would."""

import asyncio
from datetime import UTC, datetime
from itertools import islice

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from prefect.server.schemas.schedules import CronSchedule

from wayfolk.deployments.cron import spell_out
from wayfolk.errors import InputError

START = datetime(2027, 1, 4, 0, 0, 30, tzinfo=UTC)


def as_prefect_runs(line, count):
    schedule = CronSchedule(**spell_out(line, "UTC").model_dump())
    return asyncio.run(schedule.get_dates(count, start=START))


def fields(low, high):
    number, step = st.integers(low, high), st.integers(1, high)
    span = st.tuples(number, number).map(lambda ends: f"{min(ends)}-{max(ends)}")
    term = st.one_of(st.just("*"), number.map(str), span)
    stepped = st.builds("{}/{}".format, term, step)
    return st.lists(term | stepped, min_size=1, max_size=2).map(",".join)


def test_a_weekday_with_a_star_and_a_step_narrows_the_days_to_first_sundays():
    days = [f"{time:%F}" for time in as_prefect_runs("0 5 1-7 * */7", 3)]
    assert days == ["2027-02-07", "2027-03-07", "2027-04-04"]


@settings(max_examples=150)
@given(st.tuples(fields(0, 59), fields(0, 23), fields(1, 28), fields(1, 12), fields(0, 7)))
@example(["0", "5", "L", "*", "*"])
@example(["0", "5", "1,L", "jan-mar", "MON"])
@example(["0", "5", "*", "*", "5L"])
@example(["0", "5", "*", "*", "1#2,7#3"])
@example(["0", "5", "1-31", "*", "1"])
@example(["0", "5", "5-5", "*", "*"])
@example(["0", "5", "31", "*", "*"])
def test_any_line_runs_as_under_cron(parts):
    line = " ".join(parts)
    try:
        expected = list(islice(CronSim(line, START), 8))
    except CronSimError:
        assume(False)
    assert as_prefect_runs(line, 8) == expected


@pytest.mark.parametrize("line", ["0 5 LW * *", "0 5 1 * 1#2", "0 5 * * 1,5L"])
def test_a_line_that_prefect_cannot_run_is_refused(line):
    with pytest.raises(InputError, match="Prefect cannot run"):
        spell_out(line, "UTC")
