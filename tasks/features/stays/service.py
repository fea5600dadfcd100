"""Where each cell stood, and when: a row for each `cell` and time of service.

A cell that moved has several rows, each from `from_ms` to just before `until_ms`. A null is open.
"""

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE, NOWHERE
from wayfolk.tasks.features.stays.tracks import Pack, commonest_positions

_ROUNDING_KM = 0.05  # two listed positions this close are one, written twice
_MOVED_KM = 2  # the records of a cell that stays put may give a phone's position within it
_DAY_MS = 86_400_000
_EVER = 2**62


def date_listed(listed: pl.DataFrame, source: str, timezone: str | None) -> pl.DataFrame:
    """The list's cells by their dates of service. Two positions at one time stop the run."""
    day_after = pl.col("valid_until").clip(upper_bound=pl.date(9000, 1, 1)) + pl.duration(days=1)
    bounds = {"from_ms": pl.col("valid_from"), "until_ms": day_after}
    listed = with_absent(listed, valid_from=pl.Date, valid_until=pl.Date, zone=pl.String)
    listed = listed.select(
        "cell",
        "cell_id",
        "lon",
        "lat",
        "zone",
        **{name: find_midnight(day, timezone).dt.epoch("ms") for name, day in bounds.items()},
    )
    is_repeated = pl.col("cell").is_duplicated()
    several = listed.filter(is_repeated)
    # A row with neither a position nor a date says nothing that the cell's others do not.
    is_telling = pl.any_horizontal(pl.col("lon", "from_ms", "until_ms").is_not_null())
    several = several.filter(is_telling | ~is_telling.any().over("cell"))
    is_still = (_spread_km() <= _ROUNDING_KM) & (pl.col("lon").is_null().n_unique() == 1)
    several = several.with_columns(is_still=is_still.over("cell"))
    periods = _order_periods(several.filter(~pl.col("is_still")).drop("is_still"), source)
    still = several.filter("is_still")
    spans = still.group_by("cell").agg(
        pl.min("zone"),
        from_ms=pl.when(pl.col("from_ms").null_count() == 0).then(pl.min("from_ms")),
        until_ms=pl.when(pl.col("until_ms").null_count() == 0).then(pl.max("until_ms")),
    )
    still = commonest_positions(still.with_columns(rows=1)).join(spans, "cell")
    return pl.concat([listed.filter(~is_repeated), periods, still.select(listed.columns)])


def date_sighted(sightings: pl.DataFrame) -> pl.DataFrame:
    """Each cell's commonest position in the records, or one for each time if it plainly moved.

    It did if its records give one position and then, with no overlap in time, another far off.
    """
    placed = sightings.filter(~NOWHERE).filter(pl.col("cell").is_duplicated())
    placed = placed.filter(_spread_km().over("cell") > _MOVED_KM).sort("cell", "first_ms", "lon")
    is_later = (pl.col("first_ms") > pl.col("last_ms").cum_max().shift()).fill_null(False)
    placed = placed.with_columns(period=is_later.cum_sum().over("cell"))
    starts = placed.group_by("cell", "period").agg(from_ms=pl.min("first_ms"))
    moved = (
        commonest_positions(placed, "period")
        .filter(pl.col("rows") > 1)
        .filter(_spread_km().over("cell") > _MOVED_KM)
        .join(starts, ["cell", "period"])
        .sort("cell", "period")
        .with_columns(
            from_ms=pl.when(~pl.col("cell").is_first_distinct()).then("from_ms"),
            until_ms=pl.col("from_ms").shift(-1).over("cell"),
        )
    )
    still = commonest_positions(sightings).join(moved, "cell", "anti")
    return pl.concat([still, moved.drop("period")], how="diagonal")


def find_service(cells: pl.DataFrame, keys: pl.Series, times_ms: np.ndarray) -> np.ndarray:
    """For each record, the row of `cells` that served it, or -1. They are sorted by their times."""
    firsts = cells.select("cell").with_row_index("row").filter(pl.col("cell").is_first_distinct())
    rows = keys.replace_strict(
        firsts["cell"], firsts["row"].cast(pl.Int32), default=-1, return_dtype=pl.Int32
    ).to_numpy(writable=True)
    if not (cells["from_ms"].count() or cells["until_ms"].count()):
        return rows
    # The last row stands for -1.
    begins = np.append(cells["from_ms"].fill_null(-_EVER), -_EVER)
    ends = np.append(cells["until_ms"].fill_null(_EVER), _EVER)
    has_next = np.append(~cells["cell"].is_last_distinct(), False)
    late = np.flatnonzero(times_ms >= ends[rows])
    while len(late):
        rows[late] = np.where(has_next[rows[late]], rows[late] + 1, -1)
        late = late[times_ms[late] >= ends[rows[late]]]
    rows[times_ms < begins[rows]] = -1
    return rows


def count_unserved(cells: pl.DataFrame, packs: list[Pack], sightings: pl.DataFrame) -> int:
    """The records at a known cell on a day when it was not in service."""
    spans = sightings.join(cells, "cell")
    is_outside = (pl.col("first_ms") < pl.col("from_ms")) | (
        pl.col("last_ms") >= pl.col("until_ms")
    )
    doubtful, count = spans.filter(is_outside)["cell"].unique().implode(), 0
    for pack in packs if doubtful.list.len().item() else ():
        records = pack.tracks.select("time", "cell").explode("time", "cell")
        times, keys = records.filter(pl.col("cell").is_in(doubtful)).collect()
        count += int((find_service(cells, keys, times.dt.epoch("ms").to_numpy()) < 0).sum())
    return count


def _order_periods(moved: pl.DataFrame, source: str) -> pl.DataFrame:
    """An open end lasts until the next position. On a day that two share, the later one holds."""
    begins, ends = pl.col("from_ms"), pl.col("until_ms")
    moved = moved.group_by(pl.exclude("zone")).agg(pl.min("zone")).select(moved.columns)
    moved = moved.sort("cell", pl.coalesce(begins, ends - 1, -_EVER), ends.fill_null(_EVER), "lon")
    # A row with no date at all came after those that only end, and before those that begin.
    is_undated = begins.is_null() & ends.is_null()
    is_last = is_undated & (begins.count().over("cell") == 0)
    moved = moved.sort("cell", is_last, maintain_order=True)
    ended, began = ends.shift().over("cell"), begins.shift().over("cell")
    is_clash = (begins.is_null() & ended.is_null()) | (ended > begins + _DAY_MS * 25 // 24)
    is_clash |= (begins == began) | (begins.is_null() & (ends == ended))
    is_elsewhere = pl.struct("lon", "lat") != pl.struct("lon", "lat").shift()
    clashes = moved.filter(~pl.col("cell").is_first_distinct(), is_elsewhere, is_clash)["cell_id"]
    if len(clashes):
        raise InputError(
            f"{source}: a cell has two positions at one time ({clashes.n_unique():,} in all, such "
            f"as {clashes.min()!s}). If it moved, name its dates of service under [inputs.cells] "
            "as columns.valid_from and columns.valid_until, with no overlap. Otherwise keep one "
            "of its rows, or add the column that tells the cells apart to columns.cell_id."
        )
    following = begins.shift(-1).over("cell")
    return moved.with_columns(
        from_ms=pl.coalesce(begins, ended), until_ms=pl.min_horizontal(ends, following)
    )


def find_midnight(day: pl.Expr, timezone: str | None) -> pl.Expr:
    """Where the clocks skip midnight, the day begins at one."""
    clocks = (day.cast(pl.Datetime("ms")) + pl.duration(hours=hour) for hour in (0, 1))
    placed = (
        clock.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        for clock in clocks
    )
    return pl.coalesce(placed)


def _spread_km() -> pl.Expr:
    """The diagonal of the box around some positions."""
    wide, tall = (pl.max(axis) - pl.min(axis) for axis in ("lon", "lat"))
    wide *= pl.max("lat").radians().cos()
    return (KM_PER_DEGREE * (wide**2 + tall**2).sqrt()).fill_null(0)
