"""Rows that come twice, within a file or where exports overlap. They count once."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from wayfolk.storage.artifacts import Artifact, Folder, store_fields
from wayfolk.storage.tables import StoredFile, write_rows

VERSION = 1  # as a cached task's
AT_ONCE = 50_000_000  # fingerprints in memory


class Repeats(Artifact):
    rows: pl.DataFrame  # each one's `part`, `batch` and `row`


def mark_repeats(fingerprints: np.ndarray) -> np.ndarray:
    """Whether each is an earlier one again. Sorting finds the few that a log has."""
    ordered = np.sort(fingerprints)
    is_repeat = np.zeros(len(fingerprints), bool)
    if len(doubled := ordered[1:][ordered[1:] == ordered[:-1]]):
        values = pl.Series(fingerprints)
        rows = values.is_in(pl.Series(doubled).implode()).arg_true().to_numpy()
        is_repeat[rows] = ~values.gather(rows).is_first_distinct().to_numpy()
    return is_repeat


def drop_repeats(parts: list[StoredFile]) -> list[StoredFile]:
    """An input's parts, each without the rows that an earlier batch or part has too."""
    kept = list(parts)
    for group in _group_overlapping(parts):
        held = [parts[k] for k in group]
        if sum(len(part.list_fingerprints()) for part in held) < 2:
            continue
        repeats = store_fields(
            Repeats, "derived/find_repeats", [VERSION, held], partial(_find, held)
        )
        for (place,), rows in repeats.rows.group_by("part"):
            build = partial(_copy_without, held[place], rows)
            key = [VERSION, held[place], repeats, place]
            kept[group[place]] = store_fields(StoredFile, "derived/drop_repeats", key, build)
    return kept


def _group_overlapping(parts: list[StoredFile]) -> Iterator[list[int]]:
    """Repeats have one time, so a new day is compared with no other."""
    tallies = {k: tally for k, part in enumerate(parts) if (tally := part.tally).rows}
    spans = {k: tally.span_ms or (-math.inf, math.inf) for k, tally in tallies.items()}
    group: list[int] = []
    end = -math.inf
    for k in sorted(spans, key=lambda k: spans[k]):
        if spans[k][0] > end:
            yield sorted(group)
            group = []
        group.append(k)
        end = max(end, spans[k][1])
    yield sorted(group)


def _find(parts: list[StoredFile], folder: Folder) -> None:
    files = [
        (k, *batch) for k, part in enumerate(parts) for batch in enumerate(part.list_fingerprints())
    ]
    passes = sum(part.tally.rows for part in parts) // AT_ONCE + 1
    found = [pl.DataFrame(schema=dict.fromkeys(["part", "batch", "row"], pl.Int64))]
    for turn in range(passes):
        taken, rows = [], []
        for _, _, read in files:
            whole = read()[1]
            rows.append(np.flatnonzero(whole % passes == turn) if passes > 1 else None)
            taken.append(np.array(whole if rows[-1] is None else whole[rows[-1]]))
        marked = np.split(
            mark_repeats(np.concatenate(taken)), np.cumsum(list(map(len, taken)))[:-1]
        )
        for (part, batch, _), own, is_repeat in zip(files, rows, marked, strict=True):
            if is_repeat.any():
                row = np.flatnonzero(is_repeat) if own is None else own[is_repeat]
                found.append(
                    pl.DataFrame({"part": part, "batch": batch, "row": row}).cast(pl.Int64)
                )
    Repeats(rows=pl.concat(found)).write(folder)


def _copy_without(part: StoredFile, repeats: pl.DataFrame, folder: Folder) -> None:
    tally, content = part.tally, 0
    for batch, (scan, read_hashes) in enumerate(
        zip(part.scan_batches(), part.list_fingerprints(), strict=True)
    ):
        rows = scan.collect()
        is_kept = np.ones(len(rows), bool)
        is_kept[repeats.filter(batch=batch)["row"].to_numpy()] = False
        lines = part.batches[batch].lines[is_kept] if part.batches else None
        write_rows(folder, batch, rows.filter(is_kept), None, lines)
        content += int(read_hashes()[0, is_kept].sum())
    tally.rows, tally.content = tally.rows - len(repeats), content % 2**64
    tally.repeated += len(repeats)
    StoredFile(**part.fields(tally=tally, batches=None)).write(folder)
