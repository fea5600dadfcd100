"""Storing files' clean rows in the workspace, each file apart."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from wayfolk.progress import track
from wayfolk.storage.artifacts import Folder, find_stored, store_fields
from wayfolk.storage.meanings import Meaning
from wayfolk.storage.tables import StoredFile, write_rows
from wayfolk.storage.tally import Tally
from wayfolk.storage.workspace import is_in_memory
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.rows import Piece, RowReader
from wayfolk.tasks.ingest.plan import Plan, Planned, Reading
from wayfolk.tasks.ingest.population import add_people
from wayfolk.tasks.ingest.survey import name_other

VERSION = 2  # as a cached task's


def store_files(files: list[Planned], rules: Rules, opt_outs: list[StoredFile]) -> list[StoredFile]:
    """Each file's stored rows. Those that the workspace lacks are read, together."""
    name = f"tables/{files[0].request.name}"
    keys = [[VERSION, f.plan.layout, f.plan, f.request.schema, rules, opt_outs] for f in files]
    stored = {k: one for k, key in enumerate(keys) if (one := find_stored(StoredFile, name, key))}
    if new := [k for k in range(len(files)) if k not in stored]:
        unread, excluded = [files[k] for k in new], Exclusions.read(opt_outs)
        reader = RowReader(unread, rules, excluded, parses_numbers=is_in_memory())
        for k, pieces in zip(new, reader.read_files(), strict=True):
            stored[k] = store_fields(
                StoredFile, name, keys[k], partial(_write_file, files[k], pieces)
            )
        pa.default_memory_pool().release_unused()  # no later step takes memory from Arrow's pool
    return [stored[k] for k in range(len(files))]


def store_blank(file: Planned, meaning: Meaning, rules: Rules) -> StoredFile:
    """No rows, in the columns that a model was trained on. The people to score may have none."""
    schema = file.request.schema
    ours = [name for name, one in schema.columns.items() if one.required or name in meaning.headers]
    columns = {name: Reading([0]) for name in ours}
    columns |= {name_other(header): Reading([0], role) for header, role in meaning.roles.items()}
    plan = Plan(replace(file.plan.layout, header=(), width=1), columns)

    def build(folder: Folder) -> None:
        write_rows(folder, 0, RowReader([replace(file, plan=plan)], rules).read_nothing(), None)
        StoredFile(tally=Tally()).write(folder)

    return store_fields(StoredFile, "derived/store_blank", [VERSION, plan, schema, rules], build)


def _write_file(file: Planned, pieces: Iterable[Piece], folder: Folder) -> None:
    tally, variants = Tally(title_lines=file.plan.layout.skip_rows), []
    rejected: dict[str, list[np.ndarray]] = defaultdict(list)
    people = StoredFile.people
    try:
        counted = track(pieces, file.plan.layout.format.rows, "rows", lambda one: len(one.rows))
        for batch, piece in enumerate(counted):
            write_rows(folder, batch, piece.rows, piece.fingerprints, piece.lines)
            tally.add(piece.tally)
            variants += piece.variants
            people = add_people([people, *piece.people])
            for rule, lines in piece.rejected.items():
                rejected[rule].append(lines)
    finally:
        file.request.refuse_changed(file.stamp)
    struck = [one for rule in tally.rejected for one in rejected[rule]]
    StoredFile(
        tally=tally,
        variants=pl.concat(variants).unique().lazy() if variants else None,
        people=people,
        rejected=np.concatenate(struck) if struck else None,
    ).write(folder)
