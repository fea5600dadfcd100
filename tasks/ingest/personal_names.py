"""Where an input has a file for each person, their names are ids, whatever they look like."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wayfolk.errors import InputError
from wayfolk.storage.artifacts import Artifact, store
from wayfolk.storage.masking import DATE_IN_NAME, PARTITION, mask
from wayfolk.tasks.ingest.columns import match_columns
from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.paths import name_below_root
from wayfolk.tasks.ingest.reader import read_batches
from wayfolk.tasks.ingest.sources import Request

ONE_PERSON_BYTES = 8 << 20  # a larger file is about many people
FILES_TRIED = 3
NAMING_VERSION = 1


class Naming(Artifact):
    is_personal: bool


def mask_personal_names(requests: list[Request]) -> list[Request]:
    """An input's files, under numbers if they or their folders are named after their people."""
    names = list(map(_name_unmasked, requests))
    undated = {re.sub(DATE_IN_NAME, "", name) for name in names}
    is_lone = len(requests) == 1 and requests[0].path != requests[0].source.path
    if requests[0].listed:  # the last are a new day's, or else they were tried before
        tried, is_personal = requests[-FILES_TRIED:], _recall_naming
    else:
        tried, is_personal = requests[:: len(requests) // FILES_TRIED + 1], _is_named_after_person
    if not ((len(undated) > 1 or is_lone) and any(map(is_personal, tried))):
        return requests
    return [
        replace(request, masked_name=f"file {number} ({mask(name)})")
        for number, (request, name) in enumerate(zip(requests, names, strict=True), 1)
    ]


def _name_unmasked(request: Request) -> str:
    """The part of a file's name that is shown unless it looks like an id."""
    *folders, name = name_below_root(request.source.path or request.path, request.path).split("/")
    plain = [folder for folder in folders if not PARTITION.fullmatch(folder)]
    return re.sub(r"#[0-9a-f]{6}", "", "/".join([*plain, name]))


def _recall_naming(request: Request) -> bool:
    def build(folder: Path) -> None:
        Naming(is_personal=_is_named_after_person(request)).write(folder)

    key = [NAMING_VERSION, request.listed, request.source, request.schema]
    return store(Naming, "derived/naming", key, build).is_personal


def _is_named_after_person(request: Request) -> bool:
    if request.size is None or request.size > ONE_PERSON_BYTES:
        return False
    with suppress(InputError):  # the file's own turn will tell of it
        layout = find_layout(request)
        columns = match_columns(request, layout)
        for ours in columns.keys() & set(request.schema.people_columns):
            for batch in read_batches(request, layout, columns[ours], cells=1):
                ids = find_distinct(list(batch.columns.values())).values[0].drop_nulls()
                name = re.sub(r"[\W_]", "", _name_unmasked(request).lower())
                return len(ids) == 1 and re.sub(r"[\W_]|^0+", "", ids[0].lower()) in name
    return False
