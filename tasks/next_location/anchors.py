"""Each person's home and workplace, and how far they range."""

from typing import NamedTuple

import numpy as np
import polars as pl

from wayfolk.tasks.next_location.timetables import SLOTS, TALLIES, Timetable, tally_days

_SETTLED_DAYS, _HOME_DAYS, _WORK_DAYS = 14, 5, 3
_DAYS_OFF = 4  # with so many in the records, whoever lives somewhere is there on one


class Calendar(NamedTuple):
    """The days on which anyone stayed anywhere."""

    days: list[int]  # since 1970
    days_off: list[int]


def find_anchors(stays: Timetable, hops_km: np.ndarray, calendar: Calendar) -> pl.DataFrame:
    """A row a person, in order, with places by number. `hops_km` lead up to each stay."""
    pairs, tallies = tally_days(stays, np.array(calendar.days_off, np.int64))
    columns = zip(("person", "place", *TALLIES), (*pairs.T, *tallies.T), strict=True)
    shares = _share_time(pl.DataFrame(dict(columns)))
    homes = _choose_homes(shares, calendar)
    home = homes.select("person", place_home="place", working_daytime_home="working_daytime")
    workplaces = _choose_workplaces(shares.join(home, "person", "left"), calendar)
    anchors = _measure_range(stays, hops_km, shares)
    for kind, chosen in (("home", homes), ("work", workplaces)):
        named = chosen.select(
            "person",
            pl.col("place").alias(kind),
            pl.col("night").round(4).alias(f"{kind}_night_share"),
            pl.col("working_daytime").round(4).alias(f"{kind}_working_day_share"),
        )
        anchors = anchors.join(named, "person", "left", maintain_order="left")
    first = "home", "work", "^.*_share$"
    return anchors.select(*first, pl.exclude(*first, "person"))


def _share_time(tallies: pl.DataFrame) -> pl.DataFrame:
    """For each `person` and `place`: its share of their nights, working days and whole `week`.

    Records are thicker by day, so each part of the week counts by its length, and not by how much
    of it was seen.
    """
    tallies = tallies.with_columns(night=pl.col("working_night") + pl.col("off_night"))
    person = tallies["person"].to_numpy()
    shares = tallies.with_columns(
        (column / np.bincount(person, column)[person]).fill_nan(None).round(6)
        for column in tallies["night", *SLOTS]
    )
    days = {slot: 2 if slot.startswith("off") else 5 for slot in SLOTS}
    spent = pl.sum_horizontal(pl.col(slot) * count for slot, count in days.items())
    seen = pl.sum_horizontal(pl.col(slot).is_not_null() * count for slot, count in days.items())
    return shares.with_columns(week=spent / seen).drop(set(SLOTS) - {"working_daytime"})


def _choose_homes(shares: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """Home is where most of the week goes, of the places where the person spends nights."""
    is_clear = (pl.col("week") >= 1.3 * pl.col("runner_up")) | (pl.col("night") >= 2 / 3)
    shares = shares.with_columns(longest=pl.max("week").over("person"))
    return _take_best(shares.filter(pl.col("night") >= 0.1), "week").filter(
        is_clear,
        1.3 * pl.col("week") > pl.col("longest"),  # or else this may be a shift on every night
        _is_settled(calendar),
        pl.col("week") >= 1 / 3,
        pl.col("days") >= max(_ask_days(_HOME_DAYS, len(calendar.days)), 2),
        (pl.col("days_off") > 0) | (len(calendar.days_off) < _DAYS_OFF),
    )


def _choose_workplaces(shares: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """Work is where the person spends some hours on most working days, other than home.

    A place of many nights is a second bed or a hotel, unless the person is at home by day.
    """
    is_slept_in = pl.col("night").fill_null(0) > pl.col("working_daytime").fill_null(0) / 2
    works_nights = (pl.col("working_daytime_home") >= 0.5).fill_null(False)
    others = shares.filter(pl.col("place").ne_missing(pl.col("place_home")), pl.col("shifts") > 0)
    may_be_home = pl.col("place_home").is_null() & pl.col("night").is_not_null()
    others = others.filter(~may_be_home | (pl.col("week") < 0.5))
    shifts, working_days = pl.col("shifts"), len(calendar.days) - len(calendar.days_off)
    return _take_best(others.filter(~is_slept_in | works_nights), "shifts").filter(
        _is_settled(calendar),
        shifts >= 1.5 * pl.col("runner_up"),
        shifts >= 0.4 * pl.col("working_days_seen"),
        shifts >= max(_ask_days(_WORK_DAYS, working_days), 2),
    )


def _take_best(shares: pl.DataFrame, by: str) -> pl.DataFrame:
    """Each person's first place, with the `runner_up`'s value."""
    ranked = shares.sort("person", by, "night", descending=True, nulls_last=True)
    is_last = pl.col("person").is_last_distinct()
    ranked = ranked.with_columns(runner_up=pl.when(is_last).then(0).otherwise(pl.col(by).shift(-1)))
    return ranked.filter(pl.col("person").is_first_distinct())


def _is_settled(calendar: Calendar) -> pl.Expr:
    """Whether the person was around for longer than a visitor is."""
    return pl.col("span") >= min(_SETTLED_DAYS, 0.8 * len(calendar.days))


def _ask_days(wanted: int, held: int) -> int:
    """So many days, or over half of those that the records hold."""
    return min(wanted, held // 2 + 1)


def _measure_range(stays: Timetable, hops_km: np.ndarray, shares: pl.DataFrame) -> pl.DataFrame:
    """The radius of gyration counts each stay once. Rates are over the days with a stay."""
    is_placed = np.isfinite(stays.points_km[stays.place, 0])
    people = shares.group_by("person").agg(pl.sum("days"), pl.first("days_seen")).sort("person")

    def add_up(values: np.ndarray) -> np.ndarray:
        return np.bincount(stays.person, values, len(people))

    count = np.where(add_up(is_placed) > 0, add_up(is_placed), np.nan)
    variance = np.zeros(len(people))
    for axis in np.nan_to_num(stays.points_km.T):
        along = axis[stays.place]
        offsets = along - (add_up(along) / count)[stays.person]
        variance += add_up(np.where(is_placed, offsets**2, 0)) / count
    km = np.where(count > 0, add_up(np.nan_to_num(hops_km)), np.nan)
    return people.select(
        "person",
        radius_of_gyration_km=pl.Series(np.sqrt(variance)),
        places_a_day=pl.col("days") / pl.col("days_seen"),
        km_a_day=pl.Series(km) / pl.col("days_seen"),
    ).with_columns(pl.exclude("person").round(3).fill_nan(None))
