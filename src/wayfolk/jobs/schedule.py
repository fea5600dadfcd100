"""When a served job runs, and what a run that nobody watches must do by itself."""

from datetime import date, datetime
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from wayfolk.jobs.inputs import JobPath
from wayfolk.jobs.settings import Settings


class Schedule(Settings):
    """When the job runs once it is served. Cron lines are read in the job's time zone."""

    run: str | None = None
    """When to retrain, such as "0 3 * * 1"."""
    score: str | None = None
    """When to score, such as "0 5 * * *"."""
    lag_days: NonNegativeInt = 1
    """A scheduled run is about the day that lies this many days before it."""
    wait_minutes: float = Field(180, ge=0)
    """How long after its start a scheduled run waits for the files of its day."""
    out: JobPath | None = None
    """A folder that takes a copy of each scheduled run's output, in a subfolder for its date."""
    reveal: bool = False
    """Put real ids into the scores in `out`."""
    notify: str | None = Field(None, pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")
    """A Prefect block that is told when a served run fails, such as slack-webhook/alerts."""
    min_test_rows: PositiveInt = 200
    """A retrained model waits unless it can be tested on this many new labelled rows."""
    min_day_share: float = Field(0.5, ge=0, le=1)
    """Scoring stops on a day that is smaller than this share of the days before."""
    skip_days: list[date] = Field([])
    """Days that are known to be missing or small, and need not stop a run."""

    @field_validator("run", "score")
    @classmethod
    def _read_the_cron_line(cls, line: str | None) -> str | None:
        if not line:
            return None
        from cronsim import CronSim, CronSimError

        try:
            CronSim(line, datetime.now())
            is_cron = len(line.split()) == 5
        except CronSimError:
            is_cron = False
        if not is_cron:
            raise ValueError('give minute, hour, day, month and weekday, such as "0 5 * * *".')
        return line

    @model_validator(mode="after")
    def _reveal_outside_the_workspace(self) -> Self:
        if self.reveal and not self.out:
            raise ValueError("`reveal` needs `out`, a folder outside the workspace.")
        return self
