"""A job's cron line, which means what it does to Debian's cron, as a schedule for Prefect."""

from collections.abc import Collection
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from cronsim import CronSim
from prefect.client.schemas.schedules import CronSchedule

from wayfolk.errors import InputError


def spell_out(line: str, timezone: str) -> CronSchedule:
    """The line as lists of numbers, since Prefect reads steps, ranges and stars otherwise.

    >>> first_sunday = spell_out("0 5 1-7 * */7", "UTC")
    >>> first_sunday.cron, first_sunday.day_or
    ('0 5 1,2,3,4,5,6,7 * 0', False)
    """
    read = CronSim(line, datetime.now())
    counted = [one for one in read.weekdays if isinstance(one, tuple)]  # such as a second Monday
    plain = {one % 7 for one in read.weekdays if isinstance(one, int)}
    days, weekdays = _list(read.days, 31), _list(plain, 7)
    if CronSim.LAST_WEEKDAY in read.days or (counted and (plain or line.split()[2] != "*")):
        raise InputError(
            f'[schedule] "{line}": Prefect cannot run LW, or a weekday with # or L beside other '
            "days. Give a simpler line, and add further schedules in the UI."
        )
    if counted:
        weekdays = ",".join(
            f"L{day % 7}" if nth == CronSim.LAST else f"{day % 7}#{nth}"
            for day, nth in sorted(counted)
        )
    if not read.day_and and "*" in (days, weekdays):  # either may match, and one always does
        days = weekdays = "*"
    fields = _list(read.minutes, 60), _list(read.hours, 24), days, _list(read.months, 12), weekdays
    needs_both = read.day_and and "*" not in (days, weekdays)
    return CronSchedule(cron=" ".join(fields), timezone=timezone, day_or=not needs_both)


def list_next_times(line: str, timezone: str, count: int) -> list[datetime]:
    return list(islice(CronSim(line, datetime.now(ZoneInfo(timezone))), count))


def _list(values: Collection[int], possible: int) -> str:
    if len([value for value in values if value >= 0]) == possible:
        return "*"
    return ",".join("L" if value == CronSim.LAST else str(value) for value in sorted(values))
