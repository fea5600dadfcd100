"""`wayfolk example` and `wayfolk demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

import wayfolk
from wayfolk.commands.running import show_result
from wayfolk.errors import InputError
from wayfolk.examples.writing import write_job
from wayfolk.registry import FLOWS, example_writer

FlowName = Annotated[str, Parameter(help=f"One of: {', '.join(FLOWS)}.")]
Count = Annotated[int | None, Parameter(validator=validators.Number(gt=0))]


def example(
    flow: FlowName,
    folder: Annotated[Path, Parameter(name="DIR", help="A new or empty folder.")],
    /,
    *,
    people: Annotated[Count, Parameter(help="How many people to generate.")] = None,
    days: Annotated[Count, Parameter(help="How many days of records.")] = None,
    seed: Annotated[int, Parameter(help="The same seed gives the same files.")] = 0,
) -> None:
    """Write realistic raw files and DIR/job.toml, to edit and run."""
    if any(folder.glob("[!.]*")):
        raise InputError(f"{folder} holds files, which might be replaced. Choose a new folder.")
    sizes = {name: size for name, size in {"people": people, "days": days}.items() if size}
    job = write_job(flow, folder, seed=seed, **sizes)
    print(f"Wrote {job}. Try:  wayfolk check {job}  and then:  wayfolk run {job}")


def demo(flow: Annotated[str | None, Parameter(help="By default, all five.")] = None, /) -> None:
    """Generate example data, run the flow on it, and print where each report is."""
    from wayfolk.jobs.loading import load_job

    for name in [flow] if flow else FLOWS:
        example_writer(name)
        folder = Path("wayfolk-demo", name).absolute()
        print(f"\n== {name}, on generated data in {folder}", flush=True)
        job = load_job(write_job(name, folder / "data"))
        show_result(wayfolk.run(job, out=folder, promote=True))
