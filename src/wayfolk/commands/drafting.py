"""`wayfolk init`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wayfolk.errors import InputError
from wayfolk.registry import FLOWS


def init(
    *files: Annotated[
        str, Parameter(name="FILE", help="Files, folders, globs or s3:// addresses.")
    ],
    flow: Annotated[
        str | None, Parameter(help=f"One of: {', '.join(FLOWS)}. Guessed if absent.")
    ] = None,
    out: Annotated[Path, Parameter(help="The job file to write.")] = Path("job.toml"),
) -> None:
    """Draft a job from the files, with a comment wherever it had to guess."""
    from wayfolk.drafting.draft import draft_job
    from wayfolk.jobs.inputs import Input
    from wayfolk.storage.masking import mask_ids
    from wayfolk.storage.writing import create_once

    if not files:
        raise InputError("Name the files to read, such as:  wayfolk init exports/")
    refusal = InputError(f"{out} exists, and was left as it is. Name another job file with --out.")
    if out.exists():
        raise refusal
    paths = [Path(str(Input.model_validate({"path": file}).path)) for file in files]
    text = draft_job(paths, out.absolute().parent, flow)
    if not create_once(out, text):
        raise refusal
    print(f"{mask_ids(text)}\nWrote {out}. Look at it, and then:  wayfolk check {out}")
