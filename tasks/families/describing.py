"""From bookings to journeys to a tie's features: how two people travel and how they compare."""

from datetime import date

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.models.families.network import label_components
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import RARE
from wayfolk.tasks.features.days_off import list_days_off
from wayfolk.tasks.people import age_on

Surnames = dict[str, float]  # by pseudonym
DAY_MS = 86_400_000
SAME_DEPARTURE_DAYS = 3
LONGEST_STAY_DAYS = 90
_STATUS = pl.col("status")
_BOOKED, _CANCELLED, _TRAVELLED = range(3)
SEAT = r"^(?:(?<coach>\d+)\D+?)??(?<before>[A-Z])?\W?(?<row>\d+)\W?(?<after>[A-Z])?\W*号?$"
SEAT_LETTERS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"  # Cabins have no seat I.
ROW_PITCH = 1.75  # in seat widths
COACH_ROWS = 30
OPTIONAL: dict[str, pl.DataType | type[pl.DataType]] = {
    "time": pl.Datetime("ms"),
    "trip_id": pl.String,
    "status": pl.String,
    "distance_km": pl.Float64,
    "seat": pl.String,
    "checkin_no": pl.Float64,
}
MAX_BOOKING_SIZE = 1_000
MAX_PAIRS = 100_000_000
PAIRS_AT_ONCE = 1_500_000
HUNDREDTHS = 100
NAMED = ("person_id", "age", "sex", "surname", "origin")  # any other column is a further one
_SEATING = ("seat_along", "seat_across", "checkin_no")
_NEEDS = {
    "time": "weekday_|weekend_",
    "distance_km": "distance_km_",
    "seat": "seat_gap_",
    "checkin_no": "checkin_gap_",
}


def extract_legs(bookings: pl.LazyFrame) -> pl.DataFrame:
    """One row for each leg that a passenger travelled, with its `booking` and `leg` numbered.

    `bookings` has the number `person` in place of `person_id`.
    """
    rows = (
        with_absent(bookings, **OPTIONAL)
        .select(
            "person",
            "time",
            pl.col("seat").cast(pl.Categorical),
            pl.col("distance_km", "checkin_no").cast(pl.Float32),
            code=pl.col("booking_id").hash(),
            trip=pl.col("trip_id").hash(),
            # Of a leg's rows, one that says it was travelled outranks one that cancels it.
            standing=pl.when(_STATUS == "travelled")
            .then(_TRAVELLED)
            .when(_STATUS == "cancelled")
            .then(_CANCELLED)
            .otherwise(_BOOKED)
            .cast(pl.Int8),
        )
        .collect()
    )
    rows = rows.with_columns(locate_seats(rows["seat"])).drop("seat")
    legs = _merge_repeats(rows).filter(pl.col("standing") != _CANCELLED).drop("standing")
    legs = legs.with_columns(booking=_number_bookings(legs))
    return legs.with_columns(leg=pl.struct("booking", "time", "trip").hash()).drop("trip")


def _merge_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each passenger's leg, sorted by code, person and time."""
    keys = ["code", "person", "time", "trip"]
    rows = rows.sort(keys)
    repeats = pl.all_horizontal(pl.col(keys).eq_missing(pl.col(keys).shift()))
    is_repeated = rows.select(repeats | repeats.shift(-1, fill_value=False)).to_series()
    if not is_repeated.any():
        return rows
    numbered = rows.with_row_index("row")
    merged = numbered.filter(is_repeated).group_by(keys).max().select(numbered.columns)
    return numbered.filter(~is_repeated).merge_sorted(merged.sort("row"), "row").drop("row")


def _number_bookings(legs: pl.DataFrame) -> pl.Series:
    """Tell apart the bookings that share a code. `legs` is sorted by code, person and time.

    Rows of a code are one booking if they depart together, or are one passenger's journey.
    """
    moment = pl.col("time").dt.epoch("ms")
    if legs["time"].has_nulls():
        moment = moment.fill_null(moment.min().over("code")).fill_null(0)

    def continues(keys: list[str], days: int) -> pl.Expr:
        same = pl.all_horizontal(pl.col(keys) == pl.col(keys).shift())
        return (same & (pl.col("moment").diff() <= days * DAY_MS)).fill_null(False)

    rows = legs.select("code", "person", moment=moment).select(
        "code", "moment", journey=(~continues(["code", "person"], LONGEST_STAY_DAYS)).cum_sum()
    )
    journey = pl.col("journey").cast(pl.Int32)
    links = (
        rows.sort("code", "moment")
        .select(journey, last=journey.shift(), on=continues(["code"], SAME_DEPARTURE_DAYS))
        .filter("on")
    )
    bookings = label_components(links.drop("on").to_numpy(), len(legs) + 1)
    return pl.Series(bookings).gather(rows["journey"])


def locate_seats(seats: pl.Series) -> pl.DataFrame:
    """`seat_along` and `seat_across`, in seat widths, for `12C`, `C12`, `5-12C` or `47`."""
    part = (
        pl.col("seat")
        .cast(pl.String)
        .str.strip_chars()
        .str.to_uppercase()
        .str.extract_groups(SEAT)
        .struct
    )
    row, coach = (part.field(name).cast(pl.Float32) for name in ("row", "coach"))
    letter = pl.coalesce(part.field("after"), part.field("before"))
    across = letter.replace_strict(list(SEAT_LETTERS), range(len(SEAT_LETTERS)), default=None)
    along = pl.when(letter.is_null()).then(row).otherwise(row * ROW_PITCH)
    places = (
        seats.unique()
        .to_frame("seat")
        .with_columns(
            seat_along=(along + coach.fill_null(0) * COACH_ROWS * ROW_PITCH).cast(pl.Float32),
            seat_across=pl.when(row.is_not_null()).then(across.fill_null(0)).cast(pl.Float32),
        )
    )
    return seats.to_frame("seat").join(places, "seat", "left", maintain_order="left").drop("seat")


def extract_journeys(legs: pl.DataFrame, region: str | None) -> pl.DataFrame:
    """One row for each passenger of each booking. A journey's day is its booking's first."""
    journeys = (
        legs.group_by("booking", "person")
        .agg(
            day=pl.col("time").min().dt.date(),
            distance_m=pl.when(pl.col("distance_km").count() > 0).then(
                (pl.col("distance_km") * 1000).round().cast(pl.Int64, strict=False).sum()
            ),
        )
        .with_columns(
            day=pl.col("day").min().over("booking"),
            booking_size=pl.len().over("booking"),
            own_trips=pl.len().over("person"),
        )
    )
    days_off = list_days_off(journeys["day"].drop_nulls().unique(), region)
    return journeys.with_columns(day_off=pl.col("day").is_in(days_off.implode())).drop("day")


def describe_travel(journeys: pl.DataFrame, legs: pl.DataFrame) -> pl.DataFrame:
    """One row for each tie, `a` below `b` and in that order, with its travel features."""
    journeys = journeys.filter(pl.col("booking_size") > 1)
    _refuse_past_limits(journeys)
    legs = legs.select("leg", "person", *_SEATING)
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


def describe_people(people: pl.DataFrame, roster: pl.DataFrame, day: date) -> pl.DataFrame:
    """A row for each person of `roster`, in its order, with `sex` as 1 for male and 0 for female.

    Of a person listed twice, the least value of each column stands.
    """
    if {"age", "birth_date"} & set(people.columns):
        people = people.with_columns(age_on(people.columns, day))
    if "sex" in people:
        people = people.with_columns((pl.col("sex") == "male").cast(pl.Float64))
    if {"name", "surname"} <= set(people.columns):
        people = people.with_columns(pl.coalesce("surname", "name"))
    people = people.drop("birth_date", "name", strict=False)
    if people["person_id"].is_duplicated().any():
        people = people.group_by("person_id").agg(pl.all().min())
    return roster.select("person_id").join(people, "person_id", "left", maintain_order="left")


def compare_column(values: pl.Series, ends: np.ndarray) -> tuple[str, np.ndarray]:
    """Whether texts are the same, or how far numbers lie apart. NaN where either is missing."""
    is_text = values.dtype == pl.String
    one, two = (values.rank("dense") if is_text else values).cast(pl.Float64).to_numpy()[ends.T]
    if is_text or values.name == "sex":
        return f"same_{values.name}", 1 - np.sign(np.abs(one - two))
    return f"{values.name}_gap", np.abs(one - two)


def count_surnames(people: pl.DataFrame) -> Surnames:
    """The share of people with each surname that many have, and as `RARE` that of any other."""
    counts = (
        with_absent(people, surname=pl.String)["surname"]
        .drop_nulls()
        .value_counts()
        .sort("surname")
    )
    is_common = pl.col("count") >= MIN_GROUP
    rare = (
        counts.filter(~is_common).select((pl.col("count") ** 2).sum() / pl.sum("count")).fill_nan(1)
    )
    common = {name: count / len(people) for name, count in counts.filter(is_common).rows()}
    return common | {RARE: rare.item() / len(people)}


def compare_ends(
    people: pl.DataFrame, ends: np.ndarray, surnames: Surnames
) -> dict[str, np.ndarray]:
    """Each column compared, and what ages, sexes and surnames say besides.

    A model of format 1 has no `surnames`, and counts them among the people who are scored.
    """
    features = dict(compare_column(values, ends) for values in people.drop("person_id"))
    if "sex" in people:
        one, two = people["sex"].to_numpy()[ends.T]
        features["both_male"] = one * two
    if "age" in people:
        ages = people["age"].cast(pl.Float64).to_numpy()[ends.T]
        features |= {"age_younger": ages.min(axis=0), "age_older": ages.max(axis=0)}
    if "age" in people and "sex" in people:
        first_is_older = (1 + np.sign(ages[0] - ages[1])) / 2
        features["older_is_male"] = first_is_older * one + (1 - first_is_older) * two
    if "surname" in people:
        is_same = features["same_surname"] == 1
        shares = pl.len().over("surname") / pl.len()
        if surnames:
            shares = pl.col("surname").replace_strict(surnames, default=surnames[RARE])
        share = people.select(shares).to_series().to_numpy()
        features["surname_share"] = np.where(is_same, share[ends[:, 0]], np.nan)
        namesakes = np.bincount(ends[is_same].ravel(), minlength=len(people))
        features["namesakes"] = np.maximum(*namesakes[ends.T])
    return {name: values.astype(np.float32) for name, values in features.items()}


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
    along, across, checkin = (pl.col(name) - pl.col(f"{name}_b") for name in _SEATING)
    gaps = {"seat": (along**2 + across**2).sqrt(), "checkin": checkin.abs()}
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
