"""Signalling packed into one row a person, which loses nothing and is quick to read again."""

import numpy as np
import polars as pl
import polars_hash

from wayfolk.frames import with_absent
from wayfolk.storage.artifacts import Artifact
from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE, NOWHERE

_SIGHTED_DEGREES = 0.02  # a cell's positions are told apart no finer than this


class Pack(Artifact):
    tracks: pl.LazyFrame  # as `pack_tracks` gives them, by person
    cells: pl.DataFrame  # as `list_cells` gives them


def key_cells(rows: pl.DataFrame, grid_m: float | None = None) -> pl.DataFrame:
    """Add `cell`, a 64-bit key for the row's `cell_id`, or for its position where it has none.

    With `grid_m` the position decides, and moves to the centre of its square of that size.
    """
    keys = []
    if "cell_id" in rows.columns and not (grid_m and "lon" in rows.columns):
        keys.append(_key_ids(rows["cell_id"]))
    if "lon" in rows.columns:
        rows = _snap(rows, grid_m).drop("cell_id", strict=False) if grid_m else rows
        is_whole = pl.col("lon").is_not_null() & pl.col("lat").is_not_null()
        unplaced = None if keys else 0.0  # with no cell either, the row is nowhere
        rows = rows.with_columns(pl.when(is_whole).then(pl.col("lon", "lat")).otherwise(unplaced))
        lon, lat = ((pl.col(name) * 1e6).round().cast(pl.Int64) for name in ("lon", "lat"))
        keys.append(lon * 2**28 + lat)
    return rows.with_columns(cell=pl.coalesce(keys))


def unpad(cell_ids: pl.Expr) -> pl.Expr:
    """Network code `02` is `2`, which is how another export may have it."""
    return cell_ids.str.replace_all(r"\b0+(\w)", "${1}")


def _key_ids(cell_ids: pl.Series) -> pl.Expr:
    def key(ids: pl.Series) -> pl.Series:
        hashed = polars_hash.col("id").nchash.xxh3_64().reinterpret(signed=True)
        return ids.to_frame("id").select(hashed).to_series()

    keys = key(cell_ids)
    distinct = cell_ids.gather(keys.arg_unique())
    bare = pl.select(unpad(pl.lit(distinct))).to_series()
    return pl.lit(keys if bare.equals(distinct) else keys.replace(key(distinct), key(bare)))


def pack_tracks(records: pl.DataFrame) -> pl.DataFrame:
    """Return `person_id` with lists of `time` and `cell` in time order, from keyed records."""
    tracks = records.group_by("person_id").agg("time", "cell")
    firsts = tracks["time"].list.len().to_numpy().cumsum()
    backwards = np.flatnonzero(np.diff(tracks["time"].explode().to_physical().to_numpy()) < 0) + 1
    if np.isin(backwards, firsts).all():  # as in most logs, which saves half of the time
        return tracks
    return records.group_by("person_id").agg(pl.col("time", "cell").sort_by("time"))


def list_cells(records: pl.DataFrame) -> pl.DataFrame:
    """Where keyed records put each `cell`: `cell_id`, `lon`, `lat`, `rows`, `first_ms`, `last_ms`.

    A cell has several rows if its positions lie far apart.
    """
    position = [name for name in ("lon", "lat") if name in records.columns]
    named = [pl.first("cell_id")] if "cell_id" in records.columns else []
    seen = records.group_by("cell", *position).agg(
        *named,
        rows=pl.len().cast(pl.Int64),
        first_ms=pl.min("time").dt.epoch("ms"),
        last_ms=pl.max("time").dt.epoch("ms"),
    )
    seen = with_absent(seen, cell_id=pl.String, lon=pl.Float64, lat=pl.Float64).with_columns(
        east=pl.col("lon") // _SIGHTED_DEGREES, north=pl.col("lat") // _SIGHTED_DEGREES
    )
    area = ["cell", "east", "north"]
    spans = seen.group_by(area).agg(pl.min("first_ms"), pl.max("last_ms"))
    return commonest_positions(seen, *area[1:]).join(spans, area, nulls_equal=True).drop(area[1:])


def commonest_positions(cells: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Keep one row a `cell` and `by`: the position that most `rows` give, and all of those rows."""
    return (
        cells.group_by("cell", *by, "lon", "lat")
        .agg(pl.first("cell_id"), pl.sum("rows"))
        .sort(pl.col("lon").is_null(), -pl.col("rows"), "lon", "lat")
        .group_by("cell", *by)
        .agg(pl.first("cell_id", "lon", "lat"), pl.sum("rows"))
    )


def _snap(rows: pl.DataFrame, grid_m: float) -> pl.DataFrame:
    tall = grid_m / (1000 * KM_PER_DEGREE)
    lat = ((pl.col("lat") / tall).floor() + 0.5) * tall
    wide = tall / lat.radians().cos()
    lon = ((pl.col("lon") / wide).floor() + 0.5) * wide
    return rows.with_columns(lon=pl.when(~NOWHERE).then(lon), lat=pl.when(~NOWHERE).then(lat))
