"""When a served job runs."""

from pydantic import NonNegativeInt

from wayfolk.jobs.settings import Settings


class Schedule(Settings):
    """Cron lines, read in the job's time zone."""

    run: str | None = None
    """When to retrain, such as "0 3 * * 1"."""
    score: str | None = None
    """When to score, such as "0 5 * * *"."""
    lag_days: NonNegativeInt = 1
    """A scheduled run is about the day that lies this many days before it."""
