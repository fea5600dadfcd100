"""The co-travel network: who shares bookings with whom, and how they travel together."""

import polars as pl

from wayfolk.errors import InputError

MAX_BOOKING_SIZE = 1_000
MAX_PAIRS = 100_000_000
PAIRS_AT_ONCE = 1_500_000
HUNDREDTHS = 100
EXTRAS = ("booking_size_least", "booking_size_most", "together_share_least", "together_share_most")
_NEEDS = {
    "time": "weekday_|weekend_",
    "distance_km": "distance_km_",
    "seat": "seat_gap_",
    "checkin_no": "checkin_gap_",
}


def describe_travel(journeys: pl.DataFrame, legs: pl.DataFrame) -> pl.DataFrame:
    """One row for each tie, `a` below `b` and in that order, with its travel features."""
    journeys = journeys.filter(pl.col("booking_size") > 1)
    _refuse_past_limits(journeys)
    legs = legs.select("leg", "person", "seat_along", "seat_across", "checkin_no")
    parts = int(journeys["booking_size"].cast(pl.Int64).sum()) // PAIRS_AT_ONCE + 1
    ties = [
        _describe_trips(_pair_up(journeys, "booking", part, parts))
        .join(_describe_seating(_pair_up(legs, "leg", part, parts)), ["a", "b"], "left")
        .with_columns(pl.exclude("a", "b").cast(pl.Float32))
        .collect()
        for part in range(parts)
    ]
    return pl.concat(ties).sort("a", "b")


def features_without(columns: list[str]) -> pl.selectors.Selector:
    """The features that bookings with only these columns cannot give."""
    lacking = [start for column, start in _NEEDS.items() if column not in columns]
    return pl.selectors.matches(f"^({'|'.join(lacking or ['$'])})")


def _refuse_past_limits(journeys: pl.DataFrame) -> None:
    sizes = journeys["booking_size"].cast(pl.Int64)
    if (largest := sizes.to_numpy().max(initial=0)) > MAX_BOOKING_SIZE:
        raise InputError(
            f"bookings: one booking has {largest:,} passengers, and the limit is "
            f"{MAX_BOOKING_SIZE:,}. Its code is probably a placeholder: remove those rows, or "
            "map booking_id to the column that holds the booking's own code."
        )
    if (pairs := int((sizes - 1).sum()) // 2) > MAX_PAIRS:
        raise InputError(
            f"bookings: {pairs:,} pairs of passengers share a booking, and the limit is "
            f"{MAX_PAIRS:,}. Check that booking_id names a booking and not a flight, or give a "
            "shorter period."
        )


def _pair_up(rows: pl.DataFrame, shared: str, part: int, parts: int) -> pl.LazyFrame:
    """Pair the rows that share a value, for one part of the people as `a`."""
    firsts = rows.lazy().filter(pl.col("person") % parts == part).rename({"person": "a"})
    pairs = firsts.join(rows.lazy().rename({"person": "b"}), shared, suffix="_b")
    return pairs.filter(pl.col("a") < pl.col("b"))


def _describe_trips(pairs: pl.LazyFrame) -> pl.LazyFrame:
    distance_m = pl.min_horizontal("distance_m", "distance_m_b")
    dated, weekend, trips = pl.col("dated"), pl.col("weekend_trips"), pl.col("trips")
    return (
        pairs.with_columns(distance_m=distance_m)
        .group_by("a", "b")
        .agg(
            pl.col("own_trips", "own_trips_b").max(),
            *_spread("distance_m", "distance_km", 1000),
            trips=pl.len(),
            dated=pl.col("day_off").count(),
            weekend_trips=pl.col("day_off").sum(),
            booking_size_least=pl.col("booking_size").min(),
            booking_size_most=pl.col("booking_size").max(),
        )
        .with_columns(weekend_trips=pl.when(dated > 0).then(weekend))
        .with_columns(
            weekday_trips=dated - weekend,
            weekday_share=(dated - weekend) / dated,
            weekend_share=weekend / dated,
            together_share_least=trips / pl.max_horizontal("own_trips", "own_trips_b"),
            together_share_most=trips / pl.min_horizontal("own_trips", "own_trips_b"),
        )
        .drop("dated", "own_trips", "own_trips_b")
    )


def _describe_seating(pairs: pl.LazyFrame) -> pl.LazyFrame:
    def gap(name: str) -> pl.Expr:
        return (pl.col(name) - pl.col(f"{name}_b")).abs()

    gaps = {
        "seat": (gap("seat_along") ** 2 + gap("seat_across") ** 2).sqrt(),
        "checkin": gap("checkin_no"),
    }
    whole = {n: (g * HUNDREDTHS).round().cast(pl.Int32, strict=False) for n, g in gaps.items()}
    checkin_mean, *_ = _spread("checkin", "checkin_gap", HUNDREDTHS)
    return (
        pairs.select("a", "b", **whole)
        .group_by("a", "b")
        .agg(*_spread("seat", "seat_gap", HUNDREDTHS), checkin_mean)
    )


def _spread(column: str, name: str, unit: int) -> list[pl.Expr]:
    """Mean, least and most of a column of whole numbers, whose sum is the same in any order."""
    values = pl.col(column)
    return [
        (values.mean() / unit).alias(f"{name}_mean"),
        (values.min() / unit).alias(f"{name}_least"),
        (values.max() / unit).alias(f"{name}_most"),
    ]
