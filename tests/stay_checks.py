"""Running the cleaning chain on a frame, and measuring its result against the truth."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
from real_data import DATA

from wayfolk.examples.city import FIRST_DAY, Mix, build_city
from wayfolk.examples.population import generate_people
from wayfolk.jobs.signalling import StayRules
from wayfolk.models.sphere import to_points_km
from wayfolk.tasks.features.stays.cleaning import extract_stays
from wayfolk.tasks.features.stays.locating import name_places
from wayfolk.tasks.features.stays.runs import read_limits
from wayfolk.tasks.features.stays.service import date_sighted
from wayfolk.tasks.features.stays.tracks import key_cells, list_cells, pack_tracks
from wayfolk.tasks.next_location.anchors import Calendar
from wayfolk.tasks.next_location.movement import describe_movement
from wayfolk.tasks.next_location.zones import lay_squares


def clean(*files, method="auto", longer_than_ms=None, **rules):
    """The stays, with positions, and the people of frames of records, each frame a file."""
    files = [key_cells(records) for records in files]
    cells = name_places(date_sighted(list_cells(pl.concat(files)))).with_columns(is_inside=True)
    tracks = pl.concat([pack_tracks(records) for records in files])
    limits = read_limits(StayRules(**rules), method)
    stays, people = extract_stays(tracks, cells, limits, longer_than_ms)
    places = cells.select("place_id", "lon", "lat").unique()
    return stays.join(places, on="place_id", maintain_order="left"), people


def city_records(city, events, handovers=True):
    days = pl.concat([city.signalling(day, events, handovers) for day in range(city.days)])
    return days.join(city.cells(), on=["lac", "ci"]).select(
        "time", "lon", "lat", person_id="msisdn"
    )


def match_stays(stays, city):
    """The share of true stays that were found, and of found stays that are false.

    A found stay is true if half of it or more lies within a true stay at the same mast. Each true
    stay excuses one found stay, so the second half of a split stay is false.
    """
    true = city.true_stays().rename({"msisdn": "person_id"}).with_row_index("true")
    pairs = stays.with_row_index("found").join(true, on=["person_id", "lon", "lat"])
    overlap = pl.min_horizontal("end", "end_right") - pl.max_horizontal("start", "start_right")
    pairs = pairs.filter(2 * overlap >= pl.col("end") - pl.col("start")).unique("found")
    matched = pairs["true"].n_unique()
    return matched / len(true), 1 - matched / len(stays)


def move(stays, days_off=(), zone_m=1000):
    """The fields of sorted stays' `Movement`, as frames. Weekends and `days_off` are off."""
    first, last = stays.select(pl.min("start").dt.date(), pl.max("end").dt.date()).row(0)
    days = pl.date_range(first, last or stays["start"].max().date(), eager=True)
    off = days.filter((days.dt.weekday() > 5) | days.is_in(list(days_off)))
    calendar = Calendar(days.cast(int).to_list(), off.cast(int).to_list())
    places = stays.select("place_id", "lon", "lat").unique("place_id")
    places = places.join(lay_squares(places, zone_m), "place_id", "left")
    fields = vars(describe_movement(stays, places, calendar, timedelta(1)))
    return SimpleNamespace(**{name: rows.lazy().collect() for name, rows in fields.items()})


def judge_movement(people, days, seed, events, handovers):
    """On a mixed city, for homes and for workplaces: the share right, and the number wrong or given
    to someone who has none. Then the total of the flows over the true one.
    """
    mix = Mix(night_workers=0.12, jobless=0.15, visitors=0.12, holidays=(3, 4))
    city = build_city(generate_people(people, seed), days, seed, mix)
    holidays = [FIRST_DAY + timedelta(day) for day in mix.holidays]
    found = move(clean(city_records(city, events, handovers))[0], holidays)
    anchors = city.true_anchors().join(
        found.anchors, left_on="msisdn", right_on="person_id", how="left"
    )
    judged = {}
    for kind in ("home", "work"):
        ours, true = pl.col(kind), pl.format("{},{}", f"{kind}_lon", f"{kind}_lat")
        judged[kind] = anchors.select(
            right=(ours == true).sum() / true.count(),
            wrong=(ours.is_not_null() & ours.ne_missing(true)).sum(),
        ).row(0)
    true_trips = (~city.true_stays()["msisdn"].is_first_distinct()).sum()
    return judged["home"], judged["work"], found.flows["trips"].sum() / true_trips


def read_trace():
    """hangzhou-trace as one person's records, with the GPS position beside each."""
    rows = pl.read_csv(DATA / "hangzhou-trace" / "Mobile-phone Signaling Data.csv")
    time = pl.format("{}{}", "DAYS", pl.col("TIMES").cast(pl.String).str.zfill(6))
    return rows.select(
        person_id=pl.lit("one"),
        time=time.str.to_datetime("%Y%m%d%H%M%S", time_unit="ms"),
        lon="CELLLNG",
        lat="CELLLAT",
        gps_lon="LNG",
        gps_lat="LAT",
    ).sort("time")


def kept_records(records, method):
    """What cleaning leaves: the first and last record of each run."""
    runs, _ = clean(records, method=method, longer_than_ms=-1)
    ends = [runs.select("lon", "lat", time=end) for end in ("start", "end")]
    return pl.concat(ends).unique().sort("time")


def measure_path(kept, trace):
    """The path's metres from GPS at every moment of the trace, and its length over that of GPS."""
    seconds, known = (rows["time"].dt.epoch("s").to_numpy() for rows in (trace, kept))
    path = to_points_km(*(np.interp(seconds, known, kept[axis]) for axis in ("lon", "lat")))
    gps = to_points_km(trace["gps_lon"].to_numpy(), trace["gps_lat"].to_numpy())
    is_unbroken = np.diff(seconds) < 60
    ours, true = (
        np.linalg.norm(np.diff(one, axis=0), axis=1)[is_unbroken].sum() for one in (path, gps)
    )
    return 1000 * np.linalg.norm(path - gps, axis=1), ours / true
