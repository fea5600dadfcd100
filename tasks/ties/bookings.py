"""From rows of a booking export to journeys: what was travelled, by whom, in which booking."""

import holidays
import polars as pl

from wayfolk.frames import with_absent
from wayfolk.models.families.network import label_components
from wayfolk.sensitive import MIN_GROUP

DAY_MS = 86_400_000
SAME_DEPARTURE_DAYS = 3
LONGEST_STAY_DAYS = 90
CANCELLED = (
    r"cancel|refund|void|no.?show|annul|storn|取消|退票|作废"
    r"|^(x|xx|hx|xl|cx|cxld?|cnl|cncl|canc?|canx|rfnd|ns)$"
)
TRAVELLED = r"^(flown|boarded|travell?ed|used|completed)$"
BOOKED = r"^(ok|hk|rr|booked|confirmed|ticketed|checked.?in|open|active|paid)$"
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


def extract_legs(bookings: pl.LazyFrame) -> pl.DataFrame:
    """One row for each leg that a passenger travelled, with its `booking` and `leg` numbered.

    `bookings` has the number `person` in place of `person_id`.
    """
    status = pl.col("status").str.strip_chars().str.to_lowercase()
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
            standing=pl.when(status.str.contains(TRAVELLED))
            .then(_TRAVELLED)
            .when(status.str.contains(CANCELLED))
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


def list_unknown_statuses(bookings: pl.LazyFrame) -> list[str]:
    """The common statuses that mean nothing to us, and so count as travelled."""
    counts = bookings.group_by(pl.col("status").str.strip_chars().str.to_lowercase()).len()
    is_known = pl.col("status").str.contains(f"{CANCELLED}|{TRAVELLED}|{BOOKED}")
    unknown = counts.filter(~is_known, pl.col("len") >= MIN_GROUP).collect()
    return unknown.sort("len", "status", descending=True)["status"].head(10).to_list()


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
