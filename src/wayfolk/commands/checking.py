"""`wayfolk check`."""

from wayfolk.commands.options import AsOf, JobFile, Overrides
from wayfolk.commands.running import parse_days


def check(job: JobFile, /, *, as_of: AsOf = None, overrides: Overrides = None) -> None:
    """Show how each input was understood and what would be rejected. It stores nothing."""
    from wayfolk.jobs.loading import load_job
    from wayfolk.tasks.checking import describe_job

    for line in describe_job(load_job(job, overrides or ()), parse_days(as_of)[-1]):
        print(line, flush=True)
