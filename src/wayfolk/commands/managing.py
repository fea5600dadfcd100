"""The commands on what is stored: `forget`, `clean`, and `models`, which loads nothing heavy."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from wayfolk.errors import InputError
from wayfolk.storage.versions import Versions, model_names
from wayfolk.storage.workspace import workspace

Name = Annotated[str, Parameter(help="The model's name, which is its job's `name`.")]

models = App(name="models", help="List, show, promote and roll back model versions.")


@models.default
@models.command(name="list", sort_key=0)
def list_versions(
    name: Annotated[str | None, Parameter(help="By default, all.")] = None, /
) -> None:
    """List the versions of each model, and which is in use."""
    rows = [("model", "version", "state", "flow", "method", "trained", "as of", "data", "result")]
    for versions in map(Versions, [name] if name else model_names()):
        versions.require()
        for version, state in versions.states().items():
            held = versions.record(version)
            about = held["flow"], held["job"]["method"], held["created"][:16].replace("T", " ")
            data = held["as_of"], held["data_fingerprint"], held["headline"]
            rows.append((versions.name, version, state, *about, *data))
    if len(rows) == 1:
        print(f"There is no model in {workspace()}. Train one with: wayfolk run JOB")
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@models.command(sort_key=1)
def show(
    name: Name,
    version: Annotated[str | None, Parameter(help="By default, the one in use.")] = None,
    /,
) -> None:
    """Print a version's job, data fingerprint and metrics, as JSON."""
    versions = Versions(name)
    version = versions.find(version)
    about = {"name": name, "in_use": version == versions.promoted()}
    print(json.dumps(about | versions.record(version), indent=2, ensure_ascii=False))


@models.command(sort_key=2)
def promote(
    name: Name,
    version: Annotated[str | None, Parameter(help="By default, the newest.")] = None,
    /,
) -> None:
    """Put a version to use."""
    versions = Versions(name)
    versions.promote(version or versions.waiting() or versions.find())
    print(f"Model {name} {versions.promoted()} is now in use.")


@models.command(sort_key=3)
def rollback(name: Name, /) -> None:
    """Go back to the version that was in use before."""
    print(f"Model {name} {Versions(name).roll_back()} is now in use.")


def forget(
    file: Annotated[Path, Parameter(help="A list of ids, or a table with a column of them.")],
    /,
    *,
    column: Annotated[
        list[str] | None,
        Parameter(
            help="The column of ids, unless it is person_id or the only one. Give it once for each "
            "column of an id that has several.",
            negative="",
        ),
    ] = None,
) -> None:
    """Erase the people listed from the workspace, and keep them out of later runs."""
    from wayfolk.storage.masking import mask_ids
    from wayfolk.tasks.forgetting import forget_people

    erasure = forget_people(file, column)
    if not erasure.matched:
        known = f" ({erasure.known:,} had been forgotten before)" if erasure.known else ""
        raise InputError(
            f"{mask_ids(file.name)}: none of its {erasure.listed:,} ids matched anyone in "
            f"{workspace()}{known}. Check that it holds the same kind of id as the inputs. "
            "Whoever comes with one of these ids is kept out of later runs."
        )
    print(f"Matched {erasure.matched:,} of {erasure.listed:,} people, and erased them.")
    print("Whoever comes with one of the listed ids is kept out of later runs.")
    listings = {
        "These model versions were trained on them. Train again to replace them": erasure.versions,
        "This output was written outside the workspace, and is yours to erase": erasure.outside,
    }
    for title, names in listings.items():
        if names:
            print(f"{title}:", *names, sep="\n  ")


def clean() -> None:
    """Delete what is past its job's retention_days or long unused. Every run does this too."""
    from wayfolk.storage.retention import clean_workspace

    deleted = ", ".join(f"{what}: {count:,}" for what, count in clean_workspace(wait=True).items())
    print(f"Deleted {deleted}." if deleted else "There was nothing to delete.")
