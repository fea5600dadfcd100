"""`wayfolk serve`."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from wayfolk.examples.writing import write_job
from wayfolk.registry import FLOWS

Port = Annotated[
    int,
    Parameter(
        help="The UI's port; 0 takes a free one.", validator=validators.Number(gte=0, lt=2**16)
    ),
]


def serve(
    *jobs: Annotated[Path, Parameter(name="JOB", help="Job files. By default, five examples.")],
    port: Port = 4200,
) -> None:
    """Start Prefect's server and UI, or join the one in PREFECT_API_URL, and run the schedules."""
    from prefect.settings import get_current_settings

    from wayfolk.deployments.hosting import hosting, password_file
    from wayfolk.deployments.serve import check_jobs, register, run_until_stopped
    from wayfolk.deployments.server import PASSWORD, named_server
    from wayfolk.jobs.loading import load_job

    loaded = [load_job(path) for path in jobs or map(_write_example, FLOWS)]
    check_jobs(loaded)
    is_joining = named_server()
    with nullcontext(get_current_settings().ui_url) if is_joining else hosting(port) as address:
        runner, lines = register(loaded)
        print(*lines, sep="\n")
        if not is_joining:
            print(f"Password: in {PASSWORD if os.environ.get(PASSWORD) else password_file()}")
        print(f"Open {address} to start a run. Ctrl-C stops.", flush=True)
        run_until_stopped(runner, loaded)


def _write_example(flow: str) -> Path:
    """Write the example where `wayfolk demo` does, unless it is there already."""
    job = Path("wayfolk-demo", flow, "data", "job.toml")
    if not job.exists():
        print(f"Generating example data in {job.parent}", flush=True)
        write_job(flow, job.parent)
    return job
