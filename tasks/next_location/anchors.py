"""Each person's home and workplace, and how far they range.

A day here runs from 06:00 to 06:00 on the local clock, so that a night lies within one.
"""

from typing import NamedTuple

import polars as pl

from wayfolk.models.sphere import to_points_km

DAWN_S, _HOUR_S, _DAY_S = 6 * 3600, 3600, 86_400
_PARTS = {"daytime": (3, 11), "night": (16, 24)}  # hours from dawn: 09 to 17, and 22 to 06
_SHIFT_S = 3 * _HOUR_S
_SETTLED_DAYS, _HOME_DAYS, _WORK_DAYS = 14, 5, 3
_DAYS_OFF = 4  # with so many in the records, whoever lives somewhere is there on one


class Calendar(NamedTuple):
    """The days on which anyone stayed anywhere."""

    days: list[int]  # since 1970
    days_off: list[int]


def find_anchors(stays: pl.DataFrame, trips: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """A row a person, from stays in order of person and time, each with an `end`."""
    stays = stays.with_columns(person=pl.col("person_id").rle_id(), place=_number("place_id"))
    shares = _share_time(_cut_into_days(stays), calendar)
    homes = _choose_homes(shares, calendar)
    workplaces = _choose_workplaces(shares.join(homes, "person", "left", suffix="_home"), calendar)
    names = stays.select("place", "place_id").unique("place")
    anchors = _measure_range(stays, trips, shares)
    for kind, chosen in (("home", homes), ("work", workplaces)):
        named = chosen.join(names, "place").select(
            "person",
            pl.col("place_id").alias(kind),
            pl.col("night").round(4).alias(f"{kind}_night_share"),
            pl.col("working_daytime").round(4).alias(f"{kind}_working_day_share"),
        )
        anchors = anchors.join(named, "person", "left")
    first = "person_id", "home", "work", "^.*_share$"
    return anchors.sort("person").select(*first, pl.exclude(*first, "person"))


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Categorical).to_physical()


def _cut_into_days(stays: pl.DataFrame) -> pl.DataFrame:
    """The seconds of each `person`, `day` and `place` in the daytime, at night and between."""
    start, end = (
        pl.col(name).dt.replace_time_zone(None).dt.epoch("s") for name in ("start", "end")
    )
    spans = stays.select("person", "place", start=start - DAWN_S, end=end - DAWN_S)
    start, end = pl.col("start"), pl.col("end")
    spans = spans.with_columns(end=pl.max_horizontal(end, start + 1))  # a check-in counts too
    spans = spans.with_columns(day=pl.int_ranges(start // _DAY_S, (end - 1) // _DAY_S + 1))

    def within(first_h: int, last_h: int) -> pl.Expr:
        opens, closes = (pl.col("day") * _DAY_S + hour * _HOUR_S for hour in (first_h, last_h))
        return (pl.min_horizontal(end, closes) - pl.max_horizontal(start, opens)).clip(0)

    parts = {name: within(*hours) for name, hours in _PARTS.items()}
    pieces = spans.explode("day").select("person", "day", "place", seconds=within(0, 24), **parts)
    pieces = pieces.group_by("person", "day", "place").sum()
    return pieces.with_columns(between=pl.col("seconds") - pl.col("daytime") - pl.col("night"))


def _share_time(pieces: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """For each `person` and `place`: its share of their nights, working days and whole `week`.

    Records are thicker by day, so each part of the week counts by its length, and not by how much
    of it was seen.
    """
    parts, is_off = ("daytime", "night", "between"), pl.col("day").is_in(calendar.days_off)
    kinds = {"working": ~is_off, "off": is_off}
    slots = [f"{kind}_{part}" for kind in kinds for part in parts]
    pieces = pieces.with_columns(
        (pl.col(parts) / pl.sum(*parts).over("person", "day")).fill_nan(0),
        is_first=pl.struct("person", "day").is_first_distinct(),
    )
    totals = pieces.select(
        "person",
        "place",
        "night",
        *((pl.col(parts) * days).name.prefix(f"{kind}_") for kind, days in kinds.items()),
        days=pl.lit(1),
        days_off=is_off,
        shifts=~is_off & (pl.col("seconds") >= _SHIFT_S),
        days_seen="is_first",
        working_days_seen=~is_off & pl.col("is_first"),
    )
    spans = pieces.group_by("person").agg(span=pl.max("day") - pl.min("day") + 1)
    shares = totals.group_by("person", "place").sum().join(spans, "person")
    shares = shares.with_columns(
        (pl.col("night", *slots) / pl.sum("night", *slots).over("person")).fill_nan(None),
        pl.sum("days_seen", "working_days_seen").over("person"),
    )
    lengths = {slot: 2 if slot.startswith("off") else 5 for slot in slots}
    spent = pl.sum_horizontal(pl.col(slot) * length for slot, length in lengths.items())
    seen = pl.sum_horizontal(
        pl.col(slot).is_not_null() * length for slot, length in lengths.items()
    )
    return shares.with_columns(week=(spent / seen).round(6), night=pl.col("night").round(6))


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
    others = shares.filter(pl.col("place").ne_missing(pl.col("place_home")))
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


def _measure_range(stays: pl.DataFrame, trips: pl.DataFrame, shares: pl.DataFrame) -> pl.DataFrame:
    """The radius of gyration counts each stay once. Rates are over the days with a stay."""
    points_km = to_points_km(stays["lon"].to_numpy(), stays["lat"].to_numpy())
    axes = pl.DataFrame(dict(zip("xyz", points_km.T, strict=True))).fill_nan(None)
    variance = pl.col("x").var(0) + pl.col("y").var(0) + pl.col("z").var(0)
    people = axes.hstack(stays["person", "person_id"]).group_by("person")
    days = shares.group_by("person").agg(pl.sum("days"), pl.first("days_seen"))
    travelled = trips.group_by("person_id").agg(km=pl.sum("distance_km"))
    km = pl.when(pl.col("radius_km").is_not_null()).then(pl.col("km").fill_null(0))
    return (
        people.agg(pl.first("person_id"), radius_km=variance.sqrt())
        .join(days, "person")
        .join(travelled, "person_id", "left")
        .select(
            "person",
            "person_id",
            radius_of_gyration_km=pl.col("radius_km").round(3),
            places_a_day=(pl.col("days") / pl.col("days_seen")).round(3),
            km_a_day=(km / pl.col("days_seen")).round(3),
        )
    )
