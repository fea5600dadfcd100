"""From rows of a booking export to journeys: what was travelled, by whom, in which booking."""

import holidays
import numpy as np
import polars as pl

from wayfolk.models.ties.structure import label_components

DAY_MS = 86_400_000
SAME_DEPARTURE_DAYS = 3
LONGEST_STAY_DAYS = 90
CANCELLED = (
    r"cancel|refund|void|no.?show|annul|storn|取消|退票|作废|^(c|x|xx|hx|xl|cx|cxl|cnl|cncl|ns)$"
)
TRAVELLED = r"^(flown|boarded|travell?ed|used|completed)$"
SEAT = r"^(?:(?<coach>\d+)\D+?)??(?<before>[A-Z])?\W?(?<row>\d+)\W?(?<after>[A-Z])?\W*号?$"
SEAT_LETTERS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"  # Cabins have no seat I.
ROW_PITCH = 1.75  # in seat widths
COACH_ROWS = 30
OPTIONAL = {
    "time": pl.Datetime("ms"),
    "trip_id": pl.String,
    "status": pl.String,
    "distance_km": pl.Float64,
    "seat": pl.String,
    "checkin_no": pl.Float64,
}


def extract_legs(bookings: pl.DataFrame) -> pl.DataFrame:
    """One row for each leg that a passenger travelled, with its `booking` and `leg` numbered.

    `bookings` has the number `person` in place of `person_id`.
    """
    absent = [pl.lit(None, kind).alias(name) for name, kind in OPTIONAL.items()]
    status = pl.col("status").str.strip_chars().str.to_lowercase()
    keys = ["code", "person", "time", "trip_id"]
    legs = (
        bookings.lazy()
        .with_columns(column for column in absent if column.meta.output_name() not in bookings)
        .with_columns(
            code=pl.col("booking_id").rank("dense"),
            trip_id=pl.col("trip_id").rank("dense"),
            cancelled=status.str.contains(CANCELLED).fill_null(False),
            travelled=status.str.contains(TRAVELLED).fill_null(False),
        )
        .group_by(keys)
        .agg(pl.col("distance_km", "seat", "checkin_no", "cancelled", "travelled").max())
        .filter(pl.col("travelled") | ~pl.col("cancelled"))
        .sort(keys)
        .collect()
    )
    legs = legs.with_columns(booking=_number_bookings(legs)).sort("booking", "time", "trip_id")
    return legs.select(
        "code",
        "booking",
        "person",
        "time",
        "distance_km",
        "checkin_no",
        *locate_seats(legs["seat"]),
        leg=pl.struct("booking", "time", "trip_id").rle_id(),
    )


def _number_bookings(legs: pl.DataFrame) -> pl.Series:
    """Tell apart the bookings that share a code. `legs` is sorted by code, person and time.

    Rows of a code are one booking if they depart together, or are one passenger's journey.
    """
    moment = pl.col("time").dt.epoch("ms")
    rows = legs.select(
        "code", "person", moment=moment.fill_null(moment.min().over("code")).fill_null(0)
    ).with_row_index("row")

    def chain(keys: list[str], days: int) -> np.ndarray:
        near = pl.col("moment").diff() <= days * DAY_MS
        same = pl.all_horizontal(pl.col(keys) == pl.col(keys).shift())
        links = rows.sort(*keys, "moment").select("row", last=pl.col("row").shift(), on=same & near)
        return links.filter("on").drop("on").to_numpy()

    links = [chain(["code"], SAME_DEPARTURE_DAYS), chain(["code", "person"], LONGEST_STAY_DAYS)]
    return pl.Series(label_components(np.vstack(links).astype(np.int32), len(legs)))


def locate_seats(seats: pl.Series) -> pl.DataFrame:
    """`seat_along` and `seat_across`, in seat widths, for `12C`, `C12`, `5-12C` or `47`."""
    part = pl.col("seat").str.strip_chars().str.to_uppercase().str.extract_groups(SEAT).struct
    row, coach = (part.field(name).cast(pl.Float32) for name in ("row", "coach"))
    letter = pl.coalesce(part.field("after"), part.field("before"))
    across = letter.replace_strict(list(SEAT_LETTERS), range(len(SEAT_LETTERS)), default=None)
    along = pl.when(letter.is_null()).then(row).otherwise(row * ROW_PITCH)
    places = (
        seats.unique()
        .to_frame("seat")
        .with_columns(
            seat_along=along + coach.fill_null(0) * COACH_ROWS * ROW_PITCH,
            seat_across=across.fill_null(0).cast(pl.Float32),
        )
    )
    return seats.to_frame("seat").join(places, "seat", "left", maintain_order="left").drop("seat")


def extract_journeys(legs: pl.DataFrame, region: str | None) -> pl.DataFrame:
    """One row for each passenger of each booking. A journey's day is its booking's first."""
    journeys = (
        legs.group_by("booking", "person")
        .agg(
            pl.col("time").min(),
            distance_m=pl.when(pl.col("distance_km").count() > 0).then(
                (pl.col("distance_km") * 1000).round().cast(pl.Int64, strict=False).sum()
            ),
        )
        .with_columns(
            day=pl.col("time").min().over("booking").dt.date(),
            booking_size=pl.len().over("booking"),
            own_trips=pl.len().over("person"),
        )
    )
    days_off = _days_off(journeys["day"].drop_nulls().unique(), region)
    return journeys.with_columns(day_off=pl.col("day").is_in(days_off.implode())).drop(
        "time", "day"
    )


def _days_off(days: pl.Series, region: str | None) -> pl.Series:
    """The days that are a weekend or a public holiday, by the region's own working week."""
    known = region in holidays.list_supported_countries() if region else False
    calendar = holidays.country_holidays(region) if region and known else holidays.HolidayBase()
    return days.filter(pl.Series([not calendar.is_working_day(d) for d in days], dtype=pl.Boolean))
