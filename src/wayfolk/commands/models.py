"""`wayfolk models`. It imports neither Prefect nor polars, so that it answers at once."""

import json
from typing import Annotated

from cyclopts import App, Parameter

Name = Annotated[str, Parameter(help="The model's name, which is its job's `name`.")]

models = App(name="models", help="List, show, promote and roll back model versions.")


@models.default
@models.command(name="list", sort_key=0)
def list_versions(
    name: Annotated[str | None, Parameter(help="By default, all.")] = None, /
) -> None:
    """List the versions of each model, and which is in use."""
    from wayfolk.storage.versions import Versions, model_names
    from wayfolk.storage.workspace import workspace

    rows = [("model", "version", "state", "flow", "method", "trained", "as of", "data", "result")]
    for versions in map(Versions, [name] if name else model_names()):
        versions.require()
        states = {versions.waiting(): "waiting", versions.promoted(): "in use"}
        for version in versions.all():
            held = versions.record(version)
            about = held["flow"], held["job"]["method"], held["created"][:16].replace("T", " ")
            data = held["as_of"], held["data_fingerprint"], held["headline"]
            rows.append((versions.name, version, states.get(version, ""), *about, *data))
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
    from wayfolk.storage.versions import Versions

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
    from wayfolk.storage.versions import Versions

    versions = Versions(name)
    versions.promote(version or versions.waiting() or versions.find())
    print(f"Model {name} {versions.promoted()} is now in use.")


@models.command(sort_key=3)
def rollback(name: Name, /) -> None:
    """Go back to the version that was in use before."""
    from wayfolk.storage.versions import Versions

    print(f"Model {name} {Versions(name).roll_back()} is now in use.")
