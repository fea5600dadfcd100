"""`wayfolk forget` and `wayfolk clean`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wayfolk.errors import InputError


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
    from wayfolk.storage.workspace import workspace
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
