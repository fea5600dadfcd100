"""The example for `families`: flights booked by households, colleagues, friends and tours."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wayfolk.examples.population import generate_people

FIRST_MONDAY = datetime(2025, 1, 6)
LABELLED_SHARE = 0.15  # of neighbourhoods
MOST_LABELLED = 25_000  # people
NEIGHBOURHOOD = 120  # people, among whom colleagues and friends are found
TOURS = 3
# Trips a year, the share of members who come, who sit apart, and of trips that start at a weekend.
HABITS = {
    "household": (2.0, 0.85, 0.15, 0.6),
    "colleagues": (3.0, 0.6, 0.6, 0.1),
    "friends": (1.2, 0.8, 0.3, 0.6),
    "tour": (0.0, 1.0, 0.1, 0.5),
}
_COLUMNS = {
    "booking_id": "PNR",
    "person_id": "PAX_ID",
    "time": "DEP_TIME",
    "trip_id": "FLIGHT",
    "status": "STATUS",
    "distance_km": "KM",
    "seat": "SEAT",
    "checkin_no": "CKI_SEQ",
}


def write_example(
    folder: Path, people: int = 4000, days: int = 365, seed: int = 0
) -> dict[str, Any]:
    """Write the raw files, and `true-families.csv` to check a run against. Return the job."""
    rng = np.random.default_rng(seed)
    passengers = generate_people(people, seed).with_columns(
        PAX_ID=pl.format("P{}", pl.col("msisdn").str.tail(9)),
        area=pl.col("person").min().over("household") // NEIGHBOURHOOD,
    )
    legs = _fly(_book(_form_parties(passengers, rng), days, rng), rng)
    legs = legs.join(passengers.select("person", "PAX_ID"), "person", maintain_order="left")
    legs.select(_COLUMNS.values()).write_csv(folder / "bookings.csv", datetime_format="%F %R")
    is_blank = pl.Series(rng.random(people) < 0.03)
    passengers.select(
        "PAX_ID",
        SURNAME=pl.col("surname").str.to_uppercase(),
        AGE=pl.when(~is_blank).then("age"),
        SEX="sex",
        ORIGIN=pl.when(pl.Series(rng.random(people) < 0.9))
        .then("origin")
        .otherwise(pl.col("origin").shuffle(seed)),
    ).write_csv(folder / "passengers.csv")
    families = passengers.select("PAX_ID", HOUSEHOLD=pl.format("H{}", "household"))
    families.write_csv(folder / "true-families.csv")
    labelled = min(max(people * LABELLED_SHARE, 2 * NEIGHBOURHOOD), MOST_LABELLED)
    is_known = passengers["area"] < labelled / NEIGHBOURHOOD
    families.filter(is_known).write_csv(folder / "known-families.csv")
    person = {"person_id": "PAX_ID"}
    inputs = {
        "bookings": {"path": "bookings.csv", "columns": _COLUMNS},
        "people": {"path": "passengers.csv", "columns": person},
        "labels": {"path": "known-families.csv", "columns": person | {"family_id": "HOUSEHOLD"}},
    }
    return {"flow": "families", "name": "families", "region": "CN", "inputs": inputs}


def _form_parties(passengers: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A row for each member of each party. Whole households join a tour, of up to 300 people."""
    count = len(passengers)
    age, household = pl.col("age"), passengers["household"].to_numpy()
    place_in_queue = pl.Series(rng.permutation(count)[household]).rank("min") - 1
    tour = place_in_queue // int(np.clip(count // 100, 12, 300))
    keys = {
        "household": pl.col("household"),
        "colleagues": pl.when(age.is_between(22, 60), pl.Series(rng.random(count) < 0.6)).then(
            pl.col("area") * 100 + pl.Series(rng.integers(10, size=count))
        ),
        "friends": pl.when(age >= 18, pl.Series(rng.random(count) < 0.5)).then(
            pl.col("area") * 100 + age // 10 * 3 + pl.Series(rng.integers(3, size=count))
        ),
        "tour": pl.when(tour < TOURS).then(tour),
    }
    return pl.concat(
        passengers.select("person", "household", kind=pl.lit(kind), party=key.cast(pl.Int64))
        for kind, key in keys.items()
    ).drop_nulls()


def _book(members: pl.DataFrame, days: int, rng: np.random.Generator) -> pl.DataFrame:
    """A row for each passenger of each booking, households side by side."""
    habits = pl.DataFrame(
        [(kind, *habit) for kind, habit in HABITS.items()],
        ["kind", "trips", "joins", "sits_apart", "at_weekend"],
        orient="row",
    )
    parties = members.select("kind", "party").unique().join(habits, "kind").sort("kind", "party")
    trips = rng.poisson(parties["trips"].to_numpy() * max(days / 365, 0.5))
    trips += (parties["kind"] == "tour").to_numpy()
    bookings = parties[np.repeat(np.arange(len(parties)), trips)].with_row_index("booking")
    count = len(bookings)
    at_weekend = rng.random(count) < bookings["at_weekend"].to_numpy()
    weekday = np.where(at_weekend, rng.integers(5, 7, count), rng.integers(5, size=count))
    bookings = bookings.with_columns(
        PNR=_spell_codes(rng.choice(26**6, count, replace=False)),
        day=7 * rng.integers(max(days // 7, 1), size=count) + weekday,
        hour=rng.integers(6, 23, count),
        nights=rng.integers(2, 10, count),
        flight=2 * rng.integers(500, 4000, count),
        KM=rng.integers(400, 3000, count),
        first_seat=rng.integers(150, size=count),
        STATUS=np.where(
            (rng.random(count) < 0.04) & (trips.repeat(trips) > 1), "CANCELLED", "FLOWN"
        ),
    )
    rows = bookings.join(members, ["kind", "party"]).sort("booking", "household", "person")
    rows = rows.filter(rng.random(len(rows)) < rows["joins"].to_numpy())
    return rows.with_columns(place=pl.int_range(pl.len()).over("booking"))


def _fly(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """An outward and a return leg for each passenger, with a seat and a check-in number."""
    legs = pl.concat([rows.with_columns(back=pl.lit(back)) for back in (0, 1)])
    count, back = len(legs), pl.col("back")
    together = pl.Series(rng.random(count)) >= pl.col("sits_apart")
    seat, checkin = (
        pl.when(together).then(pl.col("first_seat") + pl.col("place")).otherwise(anywhere)
        for anywhere in map(pl.Series, rng.integers(180, size=(2, count)))
    )
    letter = (seat % 6).replace_strict(range(6), list("ABCDEF"))
    start = pl.duration(days=pl.col("day") + back * pl.col("nights"), hours="hour")
    return legs.with_columns(
        DEP_TIME=FIRST_MONDAY + start,
        FLIGHT=pl.format("WF{}", pl.col("flight") + back),
        SEAT=pl.when(pl.Series(rng.random(count) < 0.95)).then(
            pl.format("{}{}", seat // 6 + 1, letter)
        ),
        CKI_SEQ=checkin + 1,
    ).sort("DEP_TIME", "booking", "person")


def _spell_codes(numbers: np.ndarray) -> np.ndarray:
    letters = numbers[:, None] // 26 ** np.arange(6) % 26 + ord("A")
    return letters.astype(np.uint32).view("U6").ravel()
