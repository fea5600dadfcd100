"""A small shop's logs and tables, and the outbound flow's rows for a job on them."""

from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import tomli_w
from reading import pseudonym

import wayfolk
from wayfolk.flows import outbound
from wayfolk.flows.definition import read_tables, start_run
from wayfolk.flows.runners import as_flow
from wayfolk.tasks.outbound.other_jobs import with_other_jobs

START, DAYS, HORIZON = date(2024, 1, 1), 120, 14
PEOPLE = [f"c{k:03}" for k in range(200)]
TEST = DAYS - HORIZON  # the last cut-off whose outcomes are complete
LAST_TRAINED = TEST - HORIZON
ORDERS = {"logs": {"orders": {"path": "orders.csv"}}}


def day(number):
    return START + timedelta(int(number))


def at_noon(days):
    return [datetime(2024, 1, 1, 12) + timedelta(int(number)) for number in days]


@cache
def draw_orders(seed=0, days=DAYS):
    """Each person buys at a rate of their own, from one day to another. c000 buys every day."""
    rng, count = np.random.default_rng(seed), len(PEOPLE)
    rates = rng.choice([0.03, 0.1, 0.3], (count, 1))
    first, last = rng.integers(-80, 80, (count, 1)), rng.integers(40, 300, (count, 1))
    buys = (
        (rng.random((count, days)) < rates) & (first <= np.arange(days)) & (np.arange(days) < last)
    )
    buys[0] = True
    who, when = np.nonzero(buys)
    return pl.DataFrame(
        {
            "person_id": np.array(PEOPLE)[who],
            "time": at_noon(when),
            "amount": rng.integers(1, 5, len(who)) * 2.5,
            "aisle": rng.choice(["Food", "Toys", "Tools"], len(who)),
        }
    )


def find_buyers(orders, first, end):
    """The pseudonyms of those with a row from day `first` to before day `end`."""
    rows = orders.select("person_id", "time").rows()
    return {pseudonym(who) for who, time in rows if day(first) <= time.date() < day(end)}


def write_job(folder, files=None, **settings):
    """Write the orders, any other `files` by their stem, and the job. A None leaves a key out."""
    folder.mkdir(exist_ok=True)
    for stem, rows in ({"orders": draw_orders()} | (files or {})).items():
        rows.write_csv(folder / f"{stem}.csv", datetime_format="%F %T")
    usual = {"flow": "outbound", "name": "shop", "effort": "quick", "folds": 2}
    usual |= {"horizon": f"{HORIZON}d", "inputs": ORDERS, "outcome": {"log": "orders"}}
    job = {key: value for key, value in (usual | settings).items() if value is not None}
    (folder / "job.toml").write_text(tomli_w.dumps(job))
    return folder / "job.toml"


def describe(job_file, as_of=None):
    """The plan with its notes, and everyone's rows, as training has them before it learns."""
    found = []

    def build():
        run, tables = read_tables(start_run(wayfolk.load_job(job_file), as_of, None, False))
        tables = with_other_jobs(tables, run.job)
        planned = outbound.plan_training(run, tables)
        shards, _ = outbound.build_features(run, tables, planned)
        found.extend([planned, pl.concat(shard.rows for shard in shards).collect()])

    as_flow(build, "describe")()
    return found


def take_cutoff(rows, number):
    return rows.filter(pl.col("_time").dt.date() == day(number))


def read_scores(result):
    return pl.read_csv(result.scores, infer_schema_length=None)
