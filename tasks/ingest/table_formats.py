"""Delta, Iceberg and Hudi tables, in which a log says which of the files still count."""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import S3
from wayfolk.storage.masking import PARTITION
from wayfolk.tasks.ingest.listing import File, list_files

_CHANGES = (b'"remove"', b'"deletionVector"', b"delta.columnMapping.physicalName")


def refuse_stale_files(files: list[File], shown: str) -> None:
    """Stop where the files of a table, read without its log, may not be its rows."""
    tables: dict[Path, list[File]] = {}
    for file in files:
        if file.path.suffix == ".parquet":
            folder = next(one for one in file.path.parents if not PARTITION.fullmatch(one.name))
            tables.setdefault(folder, []).append(file)
    # Each look costs a request in S3, where there may be a folder for every day.
    for folder in list(tables)[-1:] if files[0].listed else tables:
        if kind := _name_format(folder, tables[folder], shown):
            raise InputError(
                f"{shown}: this is {kind}, whose files also hold rows that were deleted, replaced "
                "or never committed. Export it as plain Parquet, and give that as `path`."
            )


def _name_format(folder: Path, files: list[File], shown: str) -> str | None:
    if (log := _look_for(folder / "_delta_log/*.json")) and not _only_adds(log, files, shown):
        return "a Delta table that was not only added to"
    if _look_for(folder / ".hoodie/hoodie.properties"):
        return "a Hudi table"
    is_data = folder.name == "data" and folder.parent != Path(S3)
    if is_data and _look_for(folder.parent / "metadata/*.metadata.json"):
        return "an Iceberg table"
    return None


def _look_for(path: Path) -> list[File]:
    with suppress(InputError):  # a key's rights may end at the input's own prefix
        return list_files(path)
    return []


def _only_adds(log: list[File], files: list[File], shown: str) -> bool:
    """Whether a Delta log is whole, takes nothing back, and has committed these files."""
    added = set()
    for commit in log:
        with commit.open(shown) as file:
            text = file.read()
        if any(change in text for change in _CHANGES):
            return False
        try:
            actions = [json.loads(line) for line in text.splitlines() if b'"add"' in line]
            added |= {Path(unquote(one["add"]["path"])).name for one in actions if "add" in one}
        except (ValueError, KeyError, TypeError):
            return False
    is_committed = not added or added >= {file.path.name for file in files}
    return is_committed and not log[0].path.stem.strip("0")
