"""The example for `outbound`: an operator's logs, its reference lists, and dated trips abroad."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wayfolk.examples.city import DAY_S, FIRST_DAY, build_city, write_signalling
from wayfolk.examples.outbound_habits import (
    HOSTS,
    KEY_CELLS,
    SERVICES,
    SHORT_HISTORY,
    draw_quiet_spells,
    draw_travel,
)
from wayfolk.examples.population import generate_people

EVERYDAY_HOSTS = [
    "www.baidu.com", "weixin.qq.com", "m.taobao.com", "www.douyin.com", "api.meituan.com",
    "weibo.com", "www.bilibili.com", "notbooking.com", "visa.example.org", "10.20.30.40:8080",
]  # fmt: skip
ABROAD = ["008190", "+6681", "+8210", "00447400", "+1415"]
PRICES = {
    "charger": 59,
    "case": 29,
    "earphones": 129,
    "film pass": 25,
    "adapter": 39,
    "luggage": 399,
}
TRAVEL_GEAR = ["adapter", "luggage"]
LONGEST_PERIOD = 14  # days; a longer history has more periods
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"


def write_example(
    folder: Path, people: int = 1200, days: int = 84, seed: int = 0
) -> dict[str, Any]:
    """Write the raw files, and `true-chances.csv` to check a run against. Return the job."""
    period = min(max(days // SHORT_HISTORY, 1), LONGEST_PERIOD)
    periods = max(days // period, SHORT_HISTORY) if period == LONGEST_PERIOD else SHORT_HISTORY
    days, is_short = periods * period, periods == SHORT_HISTORY
    subscribers, rng = generate_people(people, seed), np.random.default_rng([seed, 4])
    is_quiet = draw_quiet_spells(rng, people, periods)
    signs, trips, chances = draw_travel(rng, subscribers, period, is_quiet)
    ids = subscribers["msisdn"]

    def write(name: str, rows: pl.DataFrame) -> dict[str, Any]:
        rows = rows.sort("second", maintain_order=True)
        stamps = rows.select(MSISDN=ids.gather(rows["person"]), START_TIME=_clock())
        stamps.hstack(rows.drop("person", "second")).write_csv(
            folder / name, datetime_format=TIME_FORMAT
        )
        return {"person_id": "MSISDN", "time": "START_TIME"}

    def write_use(name: str, rows: pl.DataFrame) -> dict[str, Any]:
        when = (rows["second"].to_numpy() // (period * DAY_S)).clip(max=periods - 1)
        return write(name, rows.filter(~is_quiet[when, rows["person"].to_numpy()]))

    web = write_use("web.csv", _draw_web(rng, signs, people, days))
    calls = write_use("calls.csv", _draw_calls(rng, signs, ids, days))
    events = write_use("events.csv", _draw_events(rng, signs, people, days))
    labels = write("trips.csv", trips.with_columns(DIRECTION=pl.lit("exit")))
    subscribers.select(
        MSISDN="msisdn",
        GENDER="sex",
        AGE="age",
        MONTHLY_BILL="monthly_bill",
        HANDSET="handset",
        ROAMING_PACK=pl.col("person").is_in(trips["person"].implode()).cast(pl.Int8),
    ).write_csv(folder / "subscribers.csv")
    cutoff = FIRST_DAY + pl.duration(days="day")
    chances.select(MSISDN=ids.gather(chances["person"]), CUTOFF=cutoff, CHANCE="chance").write_csv(
        folder / "true-chances.csv"
    )
    inputs = {
        "people": {"path": "subscribers.csv", "columns": {"person_id": "MSISDN"}},
        "labels": {"path": "trips.csv", "columns": labels},
        "calls": {"path": "calls.csv", "columns": calls | {"peer": "OTHER_PARTY", "kind": "TYPE"}},
        "web": {"path": "web.csv", "columns": web | {"host": "URL"}},
        "events": {"path": "events.csv", "columns": events | {"category": "EVENT", "value": "FEE"}},
        **_write_signalling(folder, subscribers, signs, days, seed),
        **_write_lists(folder),
    }
    if not is_short:
        logs = {"orders": _draw_orders, "app": _draw_app_use}
        inputs["logs"] = {
            name: {
                "path": f"{name}.csv",
                "columns": write_use(f"{name}.csv", draw(rng, signs, people, days)),
            }
            for name, draw in logs.items()
        }
    return {
        "flow": "outbound",
        "name": "outbound",
        "timezone": "Asia/Shanghai",
        "region": "CN",
        **({"lookback": f"{period}d"} if is_short else {}),
        "horizon": f"{period}d",
        "labels_until": FIRST_DAY + timedelta(days - 1),
        "static": ["MONTHLY_BILL", "HANDSET"],
        "inputs": inputs,
    }


def _clock() -> pl.Expr:
    return pl.lit(FIRST_DAY).cast(pl.Datetime("ms")) + pl.duration(seconds="second")


def _draw_routine(rng: np.random.Generator, people: int, days: int, daily: float) -> pl.DataFrame:
    """Everyday records: `person` and `second`. Some people make far more than others."""
    person = np.repeat(np.arange(people), rng.poisson(daily * days * rng.gamma(2, 0.5, people)))
    second = rng.integers(days, size=len(person)) * DAY_S + rng.integers(
        6 * 3600, DAY_S, len(person)
    )
    return pl.DataFrame({"person": person, "second": second})


def _pick(rng: np.random.Generator, values: list[str], count: int) -> pl.Series:
    return pl.Series(values).gather(rng.integers(len(values), size=count))


def _name_signs(
    rng: np.random.Generator, signs: pl.DataFrame, names: dict[str, list[str]]
) -> pl.DataFrame:
    """The signs of these kinds, each with one of its kind's names."""
    parts = [signs.filter(pl.col("sign") == sign) for sign in names]
    return pl.concat(
        part.select("person", "second", name=_pick(rng, choices, len(part)))
        for part, choices in zip(parts, names.values(), strict=True)
    )


def _draw_web(
    rng: np.random.Generator, signs: pl.DataFrame, people: int, days: int
) -> pl.DataFrame:
    routine = _draw_routine(rng, people, days, 2.2)
    spelt = {
        sign: [f"https://{part}.{host}/search" for host in hosts for part in ("m", "www")]
        for sign, hosts in HOSTS.items()
    }
    rows = pl.concat(
        [
            routine.with_columns(name=_pick(rng, EVERYDAY_HOSTS, len(routine))),
            _name_signs(rng, signs, spelt),
        ]
    )
    return rows.rename({"name": "URL"}).with_columns(
        BYTES=rng.lognormal(11, 1.5, len(rows)).astype(int),
        DURATION=rng.integers(2, 400, len(rows)),
    )


def _draw_calls(
    rng: np.random.Generator, signs: pl.DataFrame, ids: pl.Series, days: int
) -> pl.DataFrame:
    routine = _draw_routine(rng, len(ids), days, 1.1)
    friend = (routine["person"].to_numpy() + rng.integers(1, 9, len(routine)) ** 3) % len(ids)
    peers = _pick(rng, ["", "", "+86", "86", "0086"], len(routine)) + ids.gather(friend)
    peers = peers.scatter(np.flatnonzero(rng.random(len(peers)) < 0.01), None)  # withheld
    abroad = [f"{start}{rng.integers(2_000_000, 9_999_999)}" for start in ABROAD * 40]
    rows = pl.concat(
        [routine.with_columns(name=peers), _name_signs(rng, signs, SERVICES | {"abroad": abroad})]
    )
    is_missed = rng.random(len(rows)) < 0.06
    return rows.rename({"name": "OTHER_PARTY"}).with_columns(
        DIRECTION=_pick(rng, ["MO", "MT"], len(rows)),
        TYPE=_pick(rng, ["voice"] * 5 + ["sms"], len(rows)),
        DURATION=np.where(is_missed, -1, rng.lognormal(4, 1, len(rows)).astype(int)),
    )


def _draw_events(
    rng: np.random.Generator, signs: pl.DataFrame, people: int, days: int
) -> pl.DataFrame:
    routine = _draw_routine(rng, people, days, 0.08)
    routine = routine.with_columns(name=_pick(rng, ["top-up", "data pack"], len(routine)))
    rows = pl.concat([routine, _name_signs(rng, signs, {"enquiry": ["roaming enquiry"]})])
    return rows.rename({"name": "EVENT"}).with_columns(FEE=10 * rng.integers(0, 11, len(rows)))


def _draw_orders(
    rng: np.random.Generator, signs: pl.DataFrame, people: int, days: int
) -> pl.DataFrame:
    routine = _draw_routine(rng, people, days, 0.03)
    everyday = [item for item in PRICES if item not in TRAVEL_GEAR]
    routine = routine.with_columns(name=_pick(rng, everyday, len(routine)))
    rows = pl.concat([routine, _name_signs(rng, signs, {"travel gear": TRAVEL_GEAR})])
    return rows.sort("second", maintain_order=True).select(
        "person",
        "second",
        ORDER_NO=500_000 + pl.int_range(pl.len()),
        ITEM="name",
        QUANTITY=rng.geometric(0.8, len(rows)),
        UNIT_PRICE=pl.col("name").replace_strict(PRICES),
    )


def _draw_app_use(
    rng: np.random.Generator, signs: pl.DataFrame, people: int, days: int
) -> pl.DataFrame:
    routine = _draw_routine(rng, people, days, 0.15)
    routine = routine.with_columns(name=_pick(rng, ["balance", "bill", "offers"], len(routine)))
    rows = pl.concat([routine, _name_signs(rng, signs, {"roaming plans": ["roaming plans"]})])
    return rows.rename({"name": "SCREEN"}).with_columns(SECONDS=rng.integers(3, 240, len(rows)))


def _write_signalling(
    folder: Path, subscribers: pl.DataFrame, signs: pl.DataFrame, days: int, seed: int
) -> dict[str, Any]:
    """The city's sparse signalling, with three records for each visit to a key place."""
    inputs = write_signalling(
        build_city(subscribers, days, seed), folder, events=2, handovers=False
    )
    with (folder / "cells.csv").open("ab") as file:
        KEY_CELLS.drop("category").write_csv(file, include_header=False)
    visits = signs.join(KEY_CELLS, left_on="sign", right_on="category", maintain_order="left")
    visits = pl.concat(visits.with_columns(pl.col("second") + 2100 * k) for k in range(3))
    rows = visits.select(
        subscribers["msisdn"].gather(visits["person"]), _clock().alias("time"), "LAC", "CI"
    )
    for (day,), of_day in rows.group_by(pl.col("time").dt.date().alias("day")):
        with (folder / "signalling" / f"{day}.csv").open("ab") as file:
            of_day.write_csv(file, include_header=False, datetime_format=TIME_FORMAT)
    return inputs


def _write_lists(folder: Path) -> dict[str, Any]:
    for name, column, listed in (
        ("host_keys", "pattern", HOSTS),
        ("service_numbers", "number", SERVICES),
    ):
        rows = pl.DataFrame({column: list(listed.values()), "category": list(listed)})
        rows.explode(column).write_csv(folder / f"{name}.csv")
    KEY_CELLS.select("LAC", "CI", "category").write_csv(folder / "key_cells.csv")
    return {
        "host_keys": {"path": "host_keys.csv"},
        "service_numbers": {"path": "service_numbers.csv"},
        "key_cells": {"path": "key_cells.csv", "columns": {"cell_id": ["LAC", "CI"]}},
    }
