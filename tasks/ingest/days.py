"""Inputs with `{date}`: waiting for a late day, and stopping on one that is missing or partial."""

import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np

from wayfolk.cores import holding_core
from wayfolk.errors import InputError
from wayfolk.schemas import Schema
from wayfolk.storage.locking import stepping_aside
from wayfolk.storage.tables import Table, Tables
from wayfolk.storage.tally import add_up
from wayfolk.tasks.ingest.listing import File
from wayfolk.tasks.ingest.paths import name_file
from wayfolk.tasks.ingest.requests import list_schemas
from wayfolk.tasks.ingest.sources import find_day, find_days, show_day
from wayfolk.tasks.node import announce, node
from wayfolk.tasks.runs import Run

POLL_S = 2
QUIET_S = 10  # a file that was written to more lately may still be on its way
WEEK = 7
# Below these, chance alone halves a day now and then.
MIN_USUAL = {"rows": 50, "bytes": 2000}
MISSING_SHARE, MISSING_ROWS, MIN_PEOPLE = 0.05, 12, 15  # of a day that ends early


def list_dated(run: Run) -> dict[str, tuple[Path, Schema]]:
    """The inputs whose days are checked: in scoring and on a schedule, those with `{date}`."""
    if run.kind != "score" and not run.due:
        return {}
    schemas = list_schemas(run.job, run.trained_on)
    return {
        name: (source.path, schemas[name])
        for name, source in run.job.inputs.given().items()
        if name in schemas and source.path and source.is_dated
    }


@node
def wait_for_files(run: Run) -> None:
    """On a schedule, wait for the day's files until the deadline. Stop if any day is missing."""
    dated = list_dated(run)
    if run.due and run.day not in run.job.schedule.skip_days:
        deadline = run.due + timedelta(minutes=run.job.schedule.wait_minutes)
        for path, _ in dated.values():
            _await_day(path, run.day, deadline)
    for name, (path, schema) in dated.items():
        days = find_days(path, run.day, run.job.retention_days)
        first = min(days, default=run.day) if schema.is_log else run.day
        wanted = {first + timedelta(k) for k in range((run.day - first).days + 1)}
        if days and (missing := sorted(wanted - days.keys() - set(run.job.schedule.skip_days))):
            more = f" and {len(missing) - 1} more, up to {missing[-1]}" if missing[1:] else ""
            raise InputError(
                f"{show_day(path, missing[0])}: the input '{name}' is missing the day "
                f"{missing[0]}{more}. Add what is missing, or pick another date with --as-of."
                + (_advise_skipping(missing) if schema.is_log else "")
            )


@node
def check_day_sizes(run: Run, tables: Tables) -> None:
    """Stop on a day that is far smaller than the days before, or that ends early."""
    schedule = run.job.schedule
    for name, (path, schema) in list_dated(run).items():
        if name not in tables or schema.may_be_empty:
            continue
        days = find_days(path, run.day, run.job.retention_days)
        if schema.is_log:
            rows = {file.files[0]: file.rows for file in tables[name].by_file()}
            sizes = {day: sum(rows.get(f.path, 0) for f in files) for day, files in days.items()}
            unit, checked = "rows", list(days)
        else:  # the days before are not read, so their size on disk must do
            sizes = {day: sum(f.size for f in files) for day, files in days.items()}
            unit, checked = "bytes", [run.day]
        sizes = {day: size for day, size in sizes.items() if day not in schedule.skip_days}
        for day in sorted(sizes.keys() & checked):
            usual = _find_usual_size(sizes, day)
            if usual >= MIN_USUAL[unit] and sizes[day] < schedule.min_day_share * usual:
                file = name_file(path, days[day][0].path)
                is_repeat = file in tables.quality[name]["repeated_files"]
                held = "only another file's rows" if is_repeat else f"{sizes[day]:,} {unit}"
                raise InputError(
                    f"{file}: the day {day} of the input '{name}' has {held}, far "
                    f"smaller than the {usual:,.0f} {unit} of the days before. "
                    f"Replace it with the whole file.{_advise_skipping([day])}"
                )
        if schema.is_log and run.day in sizes:
            _refuse_partial_day(tables[name], {day: days[day] for day in sizes}, run.day, path)


def _refuse_partial_day(table: Table, days: dict[date, list[File]], day: date, path: Path) -> None:
    parts = dict(zip(table.files, table.parts, strict=True))

    def count_hours(which: date) -> np.ndarray:
        tally = add_up([parts[file.path].tally for file in days[which] if file.path in parts])
        return np.array([tally.hours[hour] for hour in range(24)])

    today, before = count_hours(day), [earlier for earlier in days if earlier < day][-WEEK:]
    people = sum(parts[file.path].people.shape[1] for file in days[day] if file.path in parts)
    if not today.any() or not before or people < MIN_PEOPLE:
        return
    last = int(np.flatnonzero(today)[-1])
    # The share of each earlier day that came after that hour. A shop closes early once a week.
    later = {
        one: count_hours(one)[last + 1 :].sum() / max(count_hours(one).sum(), 1) for one in before
    }
    share = min(median(later.values()), later.get(day - timedelta(WEEK), 1))
    if share >= MISSING_SHARE and share * today.sum() >= MISSING_ROWS * (1 - share):
        raise InputError(
            f"{name_file(path, days[day][-1].path)}: the day {day} of the input '{table.name}' is "
            f"not complete: it has no row from {last + 1}:00 on, when the days before have "
            f"{share:.0%} of theirs. Replace it with the whole file.{_advise_skipping([day])}"
        )


def _await_day(path: Path, day: date, deadline: datetime) -> None:
    def is_waiting() -> bool:
        ages = [time.time() - file.written for file in find_day(path, day)]
        return (not ages or 0 <= min(ages) < QUIET_S) and datetime.now(UTC) < deadline

    if is_waiting():
        announce(f"Waiting for {show_day(path, day)} until {deadline:%Y-%m-%d %H:%M %Z}.")
        with stepping_aside(), holding_core(False):
            while is_waiting():
                time.sleep(POLL_S)


def _find_usual_size(sizes: dict[date, int], day: date) -> float:
    """The median of the week before, or the same weekday if that is quieter, as Sundays are."""
    before = [size for earlier, size in sizes.items() if earlier < day][-WEEK:]
    usual = median(before or [0])
    return min(usual, sizes.get(day - timedelta(WEEK), usual))


def _advise_skipping(days: list[date]) -> str:
    listed = ", ".join(map(str, days[:WEEK])) + (", ..." if days[WEEK:] else "")
    return f"\nIf it is right as it is, say so in the job file:  [schedule]  skip_days = [{listed}]"
