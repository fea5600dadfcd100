"""A generated city: its masts, where its people really stay, and the signalling that they leave."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.spatial import KDTree

CENTRE = np.array([120.16, 30.27])
KM_PER_DEGREE = np.array([96.0, 111.2])
FIRST_DAY = date(2025, 3, 3)
HOUR_S, DAY_S = 3600, 86_400
ZONES = {"residential": 0.45, "office": 0.2, "shopping": 0.13, "restaurant": 0.12, "park": 0.1}
SECTORS = 3


@dataclass(frozen=True)
class City:
    """The truth behind the records. Positions are km from the centre, times seconds from day 0."""

    ids: pl.Series
    masts_km: np.ndarray
    zones: np.ndarray
    itinerary: pl.DataFrame  # person, mast, start_s, end_s, in that order
    days: int
    seed: int
    lives: pl.DataFrame  # each person's `home` and `work` masts, and `from_s` `until_s` in town

    def cells(self) -> pl.DataFrame:
        """Return `lac`, `ci`, `lon`, `lat` and `zone`. Row `3 * mast + sector` is that cell."""
        mast = np.repeat(np.arange(len(self.zones)), SECTORS)
        lon, lat = _degrees(self.masts_km[mast])
        lac, ci = 22_000 + mast // 200, 10_000 + mast % 200 * 10 + np.arange(len(mast)) % SECTORS
        return pl.DataFrame(
            {"lac": lac, "ci": ci, "lon": lon, "lat": lat, "zone": self.zones[mast]}
        )

    def pois(self) -> pl.DataFrame:
        """Return `lon`, `lat` and `category`: mostly each mast's zone, with some of the others."""
        rng = np.random.default_rng([self.seed, 1])
        mast = np.repeat(np.arange(len(self.zones)), 8)
        lon, lat = _degrees(self.masts_km[mast] + rng.normal(0, 0.08, (len(mast), 2)))
        zone = np.where(rng.random(len(mast)) < 0.75, mast, rng.permutation(mast))
        return pl.DataFrame({"lon": lon, "lat": lat, "category": self.zones[zone]})

    def true_stays(self) -> pl.DataFrame:
        """Return `msisdn`, `start`, `end`, `lon` and `lat` of every stop of over an hour."""
        in_town = self.lives[self.itinerary["person"]]
        stays = self.itinerary.with_columns(
            pl.col("start_s", "end_s").clip(in_town["from_s"], in_town["until_s"])
        ).filter(pl.col("end_s") - pl.col("start_s") > HOUR_S)
        lon, lat = _degrees(self.masts_km[stays["mast"].to_numpy()])
        times = {name: self._clock(stays[f"{name}_s"].to_numpy()) for name in ("start", "end")}
        return pl.DataFrame(
            {"msisdn": self.ids.gather(stays["person"]), **times, "lon": lon, "lat": lat}
        )

    def true_anchors(self) -> pl.DataFrame:
        """Return `msisdn`, and the `lon` and `lat` of `home` and of `work` where there is one."""
        positions = pl.DataFrame(_degrees(self.masts_km), ["lon", "lat"], orient="col")
        return self.ids.to_frame("msisdn").with_columns(
            column.gather(self.lives[kind]).alias(f"{kind}_{column.name}")
            for kind in ("home", "work")
            for column in positions
        )

    def signalling(self, day: int, events: int = 220, handovers: bool = True) -> pl.DataFrame:
        """Return one day's `msisdn`, `time`, `lac` and `ci`, in time order and local time.

        A phone makes about `events` records a day, and with `handovers` one more on each arrival
        and departure. The records have ping-pong, drift, repeats and silent nights.
        """
        rng = np.random.default_rng([self.seed, 2, day])
        person, second = self._draw_moments(rng, day, events, handovers)
        mast = self._serving_masts(rng, person, second)
        drifts = np.flatnonzero(rng.random(len(mast)) < 0.005)
        person = np.concatenate([person, person[drifts]])
        second = np.concatenate([second, second[drifts] + rng.integers(1, 20, len(drifts))])
        mast = np.concatenate([mast, rng.integers(len(self.zones), size=len(drifts))])
        cell = mast * SECTORS + rng.integers(SECTORS, size=len(mast))
        rows = np.concatenate([np.arange(len(cell)), rng.choice(len(cell), len(cell) // 200)])
        rows = rows[second[rows] // DAY_S == day]
        rows = rows[np.argsort(second[rows], kind="stable")]
        records = {"msisdn": self.ids.gather(person[rows]), "time": self._clock(second[rows])}
        return pl.DataFrame(records).hstack(self.cells().select("lac", "ci")[cell[rows]])

    def _clock(self, seconds: np.ndarray) -> pl.Series:
        midnight = np.datetime64(datetime.combine(FIRST_DAY, datetime.min.time()), "ms")
        return pl.Series(midnight + seconds.astype("timedelta64[s]"))

    def _draw_moments(
        self, rng: np.random.Generator, day: int, events: int, handovers: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.ids)
        keenness = np.random.default_rng([self.seed, 3]).gamma(8, 1 / 8, count)
        person = np.repeat(np.arange(count), rng.poisson(events * keenness))
        is_awake = rng.random(len(person)) < 0.6
        second = day * DAY_S + rng.integers(np.where(is_awake, 7 * HOUR_S, 0), DAY_S)
        if handovers:
            who, _, start, end = self.itinerary.to_numpy().T
            moments = np.concatenate([start, end]) + rng.integers(
                90, size=2 * len(who)
            ) * np.repeat([1, -1], len(who))
            today = moments // DAY_S == day
            person = np.concatenate([person, np.tile(who, 2)[today]])
            second = np.concatenate([second, moments[today]])
        is_off = (rng.random(count) < 0.2)[person] & (second % DAY_S < 6.5 * HOUR_S)
        from_s, until_s = self.lives["from_s", "until_s"].to_numpy()[person].T
        is_off |= (second < from_s) | (second >= until_s)
        return person[~is_off], second[~is_off]

    def _serving_masts(
        self, rng: np.random.Generator, person: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        who, masts, start, end = self.itinerary.to_numpy().T
        span = (self.days + 1) * DAY_S
        stop = np.searchsorted(who * span + start, person * span + second, side="right") - 1
        mast, tree = masts[stop], KDTree(self.masts_km)
        moving = np.flatnonzero(second > end[stop])
        left = stop[moving]
        share = ((second[moving] - end[left]) / (start[left + 1] - end[left]))[:, None]
        here = (1 - share) * self.masts_km[masts[left]] + share * self.masts_km[masts[left + 1]]
        mast[moving] = tree.query(here)[1]
        flickers = np.flatnonzero(rng.random(len(mast)) < 0.12)
        neighbours = tree.query(self.masts_km, k=4)[1]
        mast[flickers] = neighbours[mast[flickers], rng.choice([1, 1, 2, 3], len(flickers))]
        return mast


@dataclass(frozen=True)
class Mix:
    """The shares of people who differ from a commuter, and the `holidays` by day number."""

    night_workers: float = 0
    jobless: float = 0  # besides those who are retired
    visitors: float = 0  # in town for one to five nights
    holidays: tuple[int, ...] = ()


def build_city(people: pl.DataFrame, days: int, seed: int, mix: Mix | None = None) -> City:
    """Give the people of `generate_people` homes, work and errands for `days` days."""
    rng = np.random.default_rng([seed, 0])
    side = int(np.clip(np.sqrt(6 * len(people)), 12, 60))
    grid = np.stack(np.divmod(np.arange(side * side), side), axis=1) - (side - 1) / 2
    grid = grid + rng.uniform(-0.3, 0.3, grid.shape)
    masts_km = 0.45 * grid * (1 + np.hypot(*grid.T) / side)[:, None]  # sparser in the suburbs
    zones = rng.choice(list(ZONES), len(masts_km), p=list(ZONES.values()))
    mix = mix or Mix()
    roles = _cast_roles(people, days, seed, mix)
    plans, home, work = _plan_days(rng, people.hstack(roles), zones, days, mix.holidays)
    lives = roles.select(
        "from_s",
        "until_s",
        home=pl.when(~pl.col("is_visitor")).then(pl.Series(home)),
        work=pl.when("has_job").then(pl.Series(work)),
    )
    itinerary = _travel(plans, masts_km, days)
    return City(people["msisdn"], masts_km, zones, itinerary, days, seed, lives)


def write_signalling(city: City, folder: Path, **records: Any) -> dict[str, dict[str, Any]]:
    """Write a file a day and the cell list; return the job's `signalling` and `cells` inputs."""
    (folder / "signalling").mkdir(parents=True, exist_ok=True)
    headers = {"msisdn": "MSISDN", "time": "START_TIME", "lac": "LAC", "ci": "CI"}
    for day in range(city.days):
        path = folder / "signalling" / f"{FIRST_DAY + timedelta(day)}.csv"
        rows = city.signalling(day, **records).rename(headers)
        rows.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    cells = city.cells().select(LAC="lac", CI="ci", LONGITUDE="lon", LATITUDE="lat")
    cells.write_csv(folder / "cells.csv")
    cell_id = {"cell_id": ["LAC", "CI"]}
    return {
        "signalling": {
            "path": "signalling/*.csv",
            "columns": {"person_id": "MSISDN", "time": "START_TIME", **cell_id},
        },
        "cells": {
            "path": "cells.csv",
            "columns": {**cell_id, "lon": "LONGITUDE", "lat": "LATITUDE"},
        },
    }


def _degrees(positions_km: np.ndarray) -> np.ndarray:
    return (CENTRE + positions_km / KM_PER_DEGREE).round(6).T


def _cast_roles(people: pl.DataFrame, days: int, seed: int, mix: Mix) -> pl.DataFrame:
    rng, count = np.random.default_rng([seed, 4]), len(people)
    shares = np.cumsum([mix.night_workers, mix.jobless, mix.visitors])
    role = np.searchsorted(shares, rng.random(count), side="right")
    works_nights, is_jobless, is_visitor = (role == number for number in range(3))
    from_s = rng.integers(days, size=count) * DAY_S + 15 * HOUR_S
    until_s = from_s + rng.integers(1, 6, count) * DAY_S - 4 * HOUR_S
    return pl.DataFrame(
        {
            "has_job": (people["age"].to_numpy() < 63) & ~is_jobless & ~is_visitor,
            "works_nights": works_nights,
            "is_visitor": is_visitor,
            "from_s": np.where(is_visitor, from_s, 0),
            "until_s": np.where(is_visitor, until_s, (days + 1) * DAY_S),
        }
    )


def _plan_days(
    rng: np.random.Generator,
    people: pl.DataFrame,
    zones: np.ndarray,
    days: int,
    holidays: tuple[int, ...],
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """List each trip's `person`, `mast`, earliest `leave_s` and least `dwell_s`, in order.

    Also return the masts where each person sleeps, and where they would work.
    """
    count, shape = len(people), (len(people), days)
    has_job, works_nights = people["has_job", "works_nights"].to_numpy().T[:, :, None]
    home = rng.choice(np.flatnonzero(zones == "residential"), count)[people["household"].to_numpy()]
    work = rng.choice(np.flatnonzero(zones == "office"), count)
    leisure = rng.permutation(np.flatnonzero(~np.isin(zones, ["residential", "office"])))
    appeal = 1 / (np.arange(len(leisure)) + 5)
    haunts = rng.choice(leisure, (count, 7), p=appeal / appeal.sum())
    weekday = (FIRST_DAY.weekday() + np.arange(days)) % 7

    def errand(usual: np.ndarray) -> np.ndarray:
        haunt = np.where(rng.random(shape) < 0.6, usual, rng.integers(7, size=shape))
        novel = rng.choice(leisure, shape, p=appeal / appeal.sum())
        return np.where(rng.random(shape) < 0.12, novel, np.take_along_axis(haunts, haunt, axis=1))

    is_working_day = (weekday < 5) & ~np.isin(np.arange(days), holidays)
    works = is_working_day & has_job & (rng.random(shape) < 0.95)
    habit = rng.beta(0.6, 0.9, (count, 7))[:, weekday]
    goes_out = works | (rng.random(shape) < 0.8)
    goes_on = goes_out & (rng.random(shape) < habit) & ~(works & works_nights)
    leave_h = np.where(works, rng.normal(7.8, 0.3, shape), rng.uniform(9, 14, shape))
    leave_h += np.where(works & works_nights, 13.5, 0)
    first_h = np.where(works, rng.normal(8.7, 0.6, shape), rng.uniform(1.25, 4, shape))
    second_h = rng.uniform(0.3, 3, shape)
    legs = [
        (goes_out, np.where(works, work[:, None], errand(weekday % 2)), first_h),
        (goes_on, errand(2 + weekday % 5), second_h),
        (goes_out, np.broadcast_to(home[:, None], shape), np.zeros(shape)),
    ]
    happens, mast, dwell_h = (np.stack(part, axis=2) for part in zip(*legs, strict=True))
    person, day, _ = np.nonzero(happens)
    trips = {
        "person": person,
        "day": day,
        "mast": mast[happens],
        "leave_s": day * DAY_S + (leave_h[person, day] * HOUR_S).astype(int),
        "dwell_s": (dwell_h[happens] * HOUR_S).astype(int),
    }
    waking = {"person": np.arange(count), "day": -1, "mast": home, "leave_s": 0, "dwell_s": 0}
    plans = pl.concat([pl.DataFrame(waking), pl.DataFrame(trips)], how="vertical_relaxed")
    return plans.sort("person", maintain_order=True), home, work


def _travel(plans: pl.DataFrame, masts_km: np.ndarray, days: int) -> pl.DataFrame:
    """Time the trips at 30 km/h and five minutes, and join stops in a row at one mast."""
    hop_km = np.hypot(*np.diff(masts_km[plans["mast"].to_numpy()], axis=0, prepend=0).T)
    travel_s = pl.when(pl.col("day") >= 0).then(pl.Series((300 + 120 * hop_km).astype(int)))
    spent_s = (pl.col("travel_s") + pl.col("dwell_s")).cum_sum().over("person", "day")
    next_leave_s = (pl.col("start_s") - pl.col("travel_s")).shift(-1).over("person")
    return (
        plans.with_columns(travel_s=travel_s.otherwise(0))
        .with_columns(start_s=pl.col("leave_s") + spent_s - pl.col("dwell_s"))
        .filter(pl.col("start_s") < days * DAY_S)
        .with_columns(end_s=next_leave_s.fill_null(days * DAY_S))
        .group_by(pl.struct("person", "mast").rle_id().alias("stop"), maintain_order=True)
        .agg(pl.first("person", "mast", "start_s"), pl.last("end_s"))
        .drop("stop")
    )
