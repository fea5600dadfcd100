"""From signalling or ready visits to stays: once a file, then once a shard of people."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.jobs.job import Job
from wayfolk.jobs.signalling import Positions, StayRules
from wayfolk.storage.artifacts import Artifact, store, write_field
from wayfolk.storage.tables import PREFIXES, SHARD_ROWS, Table, Tables, in_shard, plan_shards
from wayfolk.tasks.features.stays.coordinates import NOWHERE, refuse_half_position
from wayfolk.tasks.features.stays.locating import (
    MapRules,
    Places,
    limit_unknown_cells,
    locate_cells,
)
from wayfolk.tasks.features.stays.service import find_midnight
from wayfolk.tasks.features.stays.tracks import Pack, key_cells, list_cells, pack_tracks
from wayfolk.tasks.node import cached_task, each, node

STAY_COLUMNS = ("person_id", "place_id", "start", "end", "lon", "lat", "category")
FIX_M = 40  # a phone's own fixes are put on a grid this fine before they are gathered
_PACK_VERSION = 3
_SAMPLE_ROWS = 200_000
_PIECE_ROWS = 500_000
_GROUP_RECORDS = 50_000  # in a Parquet row group, so that a shard reads little of its neighbours


class Stays(Artifact):
    stays: pl.LazyFrame  # with `STAY_COLUMNS`, `is_stretched` and `is_hindsight`
    people: pl.LazyFrame  # as `extract_stays` gives them, with their number of `stays`
    shard: tuple[int, int]

    def list_foreseeable(self) -> pl.LazyFrame:
        """The stays that a model may see. The others would give away where the person goes."""
        return self.stays.filter(~pl.col("is_hindsight")).drop("is_hindsight")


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
def tell_positions(signalling: Table) -> Positions:
    """Whether the records' positions are masts' or a phone's own, from a sample of people."""
    from wayfolk.tasks.features.stays.gps import are_fixes

    refuse_half_position(signalling.columns, signalling.source)
    shard = 0, min(PREFIXES * _SAMPLE_ROWS // max(signalling.rows, 1) + 1, PREFIXES)
    sample = replace(signalling, shard=shard).read()
    sample = sample if len(sample) > _SAMPLE_ROWS / 10 else signalling.read()
    return "gps" if are_fixes(sample.filter(~NOWHERE)) else "masts"


@node
def pack_records(piece: Table, grid_m: float | None) -> Pack:
    """Store a piece's `tracks` and the `cells` that it names."""
    refuse_half_position(piece.columns, piece.source)

    def build(folder: Path) -> None:
        records = key_cells(piece.read(), grid_m)
        tracks = pack_tracks(records).sort("person_id")
        people = _GROUP_RECORDS * len(tracks) // max(len(records), 1) + 1
        tracks.write_parquet(folder / "tracks.parquet", compression="lz4", row_group_size=people)
        write_field(folder / "cells", list_cells(records))

    return store(Pack, "derived/pack_records", [_PACK_VERSION, piece, grid_m], build)


@cached_task(version=2)
def find_stays(
    shard: tuple[int, int],
    packs: list[Pack],
    places: Places,
    rules: StayRules,
    method: str,
    until: date | None,
) -> Stays:
    """Clean one shard's records up to the end of the day `until`, and find the `stays`."""
    from wayfolk.tasks.features.stays.cleaning import extract_stays
    from wayfolk.tasks.features.stays.runs import read_limits

    rows = pl.concat(pack.tracks for pack in packs).filter(in_shard(pl.col("person_id"), shard))
    tracks, cells = _cut_off(rows.collect(), until), places.cells
    assert cells is not None
    stays, people = extract_stays(tracks, cells, read_limits(rules, method))
    return _place_stays(shard, stays, people, places)


@cached_task(version=2)
def take_visits(visits: Table, places: Places, until: date | None) -> Stays:
    """Take one shard's ready visits as its `stays`, each of them once."""
    rows = visits.read().rename({"time": "start"})
    rows = rows.filter(pl.col("start").dt.date() <= until) if until else rows
    stays = with_absent(rows, end=rows["start"].dtype).select(STAY_COLUMNS[:4])
    if until:
        timezone = cast(pl.Datetime, stays["start"].dtype).time_zone
        closes = find_midnight(pl.lit(until + timedelta(1)), timezone)
        stays = stays.with_columns(pl.col("end").clip(upper_bound=closes))
    stays = stays.unique().with_columns(is_stretched=False, is_hindsight=False)
    outside = places.places.filter(~pl.col("is_inside"))["place_id"].implode()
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
    shard: tuple[int, int], stays: pl.DataFrame, people: pl.DataFrame, places: Places
) -> Stays:
    """Keep the stays inside the area, with their place's position and category, and count them."""
    stays = stays.join(places.places.filter("is_inside"), on="place_id")
    stays = stays.select(*STAY_COLUMNS, "is_stretched", "is_hindsight")
    counts = stays.group_by("person_id").len("stays")
    people = people.join(counts, on="person_id", how="left", maintain_order="left")
    return Stays(
        stays=stays.lazy().sort(STAY_COLUMNS[0], "start", "place_id", "end"),
        people=people.lazy().with_columns(pl.col("stays").fill_null(0)),
        shard=shard,
    )


class Tracks(NamedTuple):
    packs: list[Pack]
    places: Places
    rows: int
    positions: Positions


def pack_signalling(tables: Tables, job: Job, rules: StayRules, area: str | None = None) -> Tracks:
    """Pack each file by person, and place the cells."""
    signalling, lists = tables["signalling"], tables.only("cells", "pois")
    positions: Positions = "masts"
    if "lon" in signalling.columns and not rules.grid_m:
        is_named = "cell_id" in signalling.columns
        positions = rules.positions or ("masts" if is_named else tell_positions(signalling))
    packs = each(pack_records, cut_files(signalling), FIX_M if positions == "gps" else rules.grid_m)
    places = locate_cells(packs, lists, signalling.source, MapRules.of(job, area), positions)
    limit_unknown_cells(tables, places, job.max_rejected)
    return Tracks(packs, places, signalling.rows, positions)


def clean_tracks(tracks: Tracks, rules: StayRules, method: str, until: date | None) -> list[Stays]:
    """Each shard's stays, up to the end of the day `until`."""
    shards, rules = (
        plan_shards(tracks.rows),
        rules.model_copy(update={"positions": tracks.positions}),
    )
    return each(find_stays, shards, tracks.packs, tracks.places, rules, method, until)
