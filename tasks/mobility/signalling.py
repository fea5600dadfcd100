"""The nodes from signalling or ready visits to stays: once a file, then once a shard of people."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.jobs.mobility import StayRules
from wayfolk.storage.stored import Parts, Stored, store, write_parts
from wayfolk.storage.tables import SHARD_ROWS, Table, in_shard, plan_shards
from wayfolk.tasks.mobility.coordinates import refuse_half_position
from wayfolk.tasks.mobility.tracks import key_cells, list_cells, pack_tracks
from wayfolk.tasks.node import node, stored

STAY_COLUMNS = ("person_id", "place_id", "start", "end", "lon", "lat", "category")
_PIECE_ROWS = 500_000
_GROUP_RECORDS = 50_000  # in a Parquet row group, so that a shard reads little of its neighbours


def cut_files(signalling: Table) -> list[Table]:
    """Pieces of one size: a large file is cut, and small ones are joined.

    No piece depends on a later file, so a new day leaves all but the last as they were.
    """
    pieces: list[Table] = []
    for file in signalling.by_file():
        if file.rows > SHARD_ROWS:
            pieces += [replace(file, shard=shard) for shard in plan_shards(file.rows)]
        elif pieces and (rows := (last := pieces[-1]).rows + file.rows) <= _PIECE_ROWS:
            parts, files = last.parts + file.parts, last.files + file.files
            pieces[-1] = replace(last, parts=parts, files=files, rows=rows)
        else:
            pieces.append(file)
    return pieces


@node
def pack_records(piece: Table, grid_m: float | None) -> Stored:
    """Store a piece's `tracks` and the `cells` that it names."""
    refuse_half_position(piece.columns, piece.source)

    def build(folder: Path) -> None:
        records = key_cells(piece.read(), grid_m)
        tracks = pack_tracks(records).sort("person_id")
        people = _GROUP_RECORDS * len(tracks) // max(len(records), 1) + 1
        tracks.write_parquet(folder / "tracks.parquet", compression="lz4", row_group_size=people)
        write_parts(folder, {"cells": list_cells(records)})

    return store("derived", "pack_records", [piece, grid_m], build)


@stored
def find_stays(
    shard: tuple[int, int],
    packs: list[Stored],
    places: Stored,
    rules: StayRules,
    method: str,
    until: date | None,
) -> Parts:
    """Clean one shard's records up to the end of the day `until`, and find the `stays`."""
    from wayfolk.tasks.mobility.stays import extract_stays, read_limits

    files = [pack.folder / "tracks.parquet" for pack in packs]
    rows = pl.scan_parquet(files, glob=False).filter(in_shard(pl.col("person_id"), shard))
    tracks, limits = _cut_off(rows.collect(), until), read_limits(rules, method)
    stays, people = extract_stays(tracks, places.frame("cells"), limits)
    return _place_stays(shard, stays, people, places)


@stored
def take_visits(visits: Table, places: Stored, until: date | None) -> Parts:
    """Take one shard's ready visits as its `stays`, each of them once."""
    rows = visits.read().rename({"time": "start"})
    rows = rows.filter(pl.col("start").dt.date() <= until) if until else rows
    stays = with_absent(rows, end=rows["start"].dtype).select(STAY_COLUMNS[:4]).unique()
    outside = places.frame("places").filter(~pl.col("is_inside"))["place_id"].implode()
    people = (
        stays.sort("person_id", "start", "place_id")
        .group_by("person_id", maintain_order=True)
        .agg(
            pl.last("place_id"),
            last_seen=pl.last("start"),
            has_left=pl.col("place_id").is_in(outside).any(),
        )
    )
    return _place_stays(visits.shard, stays, people, places)


def _cut_off(tracks: pl.DataFrame, until: date | None) -> pl.DataFrame:
    if until is None:
        return tracks
    begun = tracks.filter(pl.col("time").list.first().dt.date() <= until)
    is_over = pl.col("time").list.last().dt.date() <= until
    records = (
        begun.filter(~is_over).explode("time", "cell").filter(pl.col("time").dt.date() <= until)
    )
    return pl.concat([begun.filter(is_over), pack_tracks(records)])


def _place_stays(
    shard: tuple[int, int], stays: pl.DataFrame, people: pl.DataFrame, places: Stored
) -> Parts:
    """Keep the stays inside the area, with their place's position and category, and count them."""
    stays = stays.join(places.frame("places").filter("is_inside"), on="place_id").select(
        STAY_COLUMNS
    )
    counts = stays.group_by("person_id").len("stays")
    people = people.join(counts, on="person_id", how="left", maintain_order="left")
    return {
        "stays": stays.sort(STAY_COLUMNS[0], "start", "place_id", "end"),
        "people": people.with_columns(pl.col("stays").fill_null(0)),
        "shard": shard,
    }
