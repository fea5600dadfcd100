"""The outbound flow on real logs, beside features by hand and featuretools; or on a large log.

python benchmarks/outbound_logs.py [--featuretools] [--routes logs events by-hand]
    [--questions retail grocery coupons] [--earlier 0 30 60]
python benchmarks/outbound_logs.py --generated [SHARE]

The AUC is on the 30 days from the cut-off, over everyone with an earlier purchase. Whoever gets no
score ranks last. Every route is one command, from the raw files to the scores.

Wayfolk's time for features runs, by its progress lines (to 0.1 s), from the start of each of
FEATURE_STAGES to the start of the next stage. So it includes Prefect's own time, loading the stored
rows, labelling and storing the features, but not parsing and pseudonymising the files. A peer's is
that of building its features from frames in memory, for featuretools with its entity set.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import tomli_w
from measure import SHARED, Cost, peer_python, show, time_command, time_wayfolk
from outbound_logs_peers import label_people, read_logs
from sklearn.metrics import roc_auc_score

PEERS = Path(__file__).with_name("outbound_logs_peers.py")
FEATURETOOLS = ("featuretools==1.31.0", "pandas<3", "setuptools<81", "lightgbm", "pyarrow")
FEATURE_STAGES = ("profile logs", "plan training", "describe people")
ORDERS_JOB = """flow = "outbound"
name = "orders"
outcome.log = "orders"
inputs.logs.orders.path = "orders/*.csv"
"""
CUTOFFS = {
    "retail": date(2011, 11, 9),
    "grocery": date(2017, 11, 30),
    "coupons": date(2017, 11, 15),
}
ROUTES = ["logs", "events", "by-hand"]
DATA = SHARED / "data"


@dataclass(frozen=True)
class Answer:
    scores: pd.DataFrame  # by person, a column for each learner
    cost: Cost
    feature_seconds: float
    rows: int  # of features, for training and scoring
    features: int


def _input(path, person, time=None, **columns):
    dated = {"time": time} if time else {}
    return {"path": str(DATA / path), "columns": {"person_id": person, **dated, **columns}}


def write_job(question, route, folder):
    """The job that a user of `inputs.logs`, or of `events` and `labels`, would write."""
    job = {"flow": "outbound", "name": question}
    if question == "retail":
        job["max_rejected"] = 0.3  # guests have no customer number
        purchases = "online-retail/*.csv.gz", "CustomerID", "InvoiceDate"
        event = {"category": "StockCode", "value": "Quantity"}
    else:
        purchases = "complete-journey/transactions.parquet", "household_id", "transaction_timestamp"
        event = {"category": "department", "value": "sales_value"}
    coupons = _input("complete-journey/coupon_redemptions.csv", "household_id", "redemption_date")
    campaigns = _input("complete-journey/campaigns.csv", "household_id", "start_date")
    households = _input("complete-journey/demographics.csv", "household_id")
    if route == "logs":
        job["inputs"] = {"logs": {"purchases": _input(*purchases)}}
        job["outcome"] = {"log": "coupons" if question == "coupons" else "purchases"}
        if question == "coupons":
            job["inputs"]["logs"] |= {"campaigns": campaigns, "coupons": coupons}
            job["inputs"]["tables"] = {"households": households | {"static": True}}
    else:
        job["inputs"] = {"events": _input(*purchases, **event), "labels": _input(*purchases)}
        if question == "coupons":
            job["inputs"] |= {"labels": coupons, "people": households}
            job["static"] = ["income", "home_ownership", "household_size", "kids_count"]
    (folder / "job.toml").write_text(tomli_w.dumps(job))
    return folder / "job.toml"


def count_rows_built(home):
    rows = pl.scan_parquet(home / "derived" / "describe_people-*" / "rows.parquet")
    return rows.select(pl.len()).collect().item()


def ask_wayfolk(route, question, cutoff, folder):
    job, out, home = write_job(question, route, folder), folder / "out", folder / "home"
    eve = cutoff - timedelta(1)
    cost = time_wayfolk("run", job, "--as-of", eve, "--out", out, "--reveal", home=home)
    scores = pd.read_csv(out / "scores.csv", index_col="person_id")[["score"]]
    stages = cost.seconds_by_stage()
    if missing := set(FEATURE_STAGES) - set(stages):
        raise SystemExit(f"The run had no stage '{min(missing)}'. Update FEATURE_STAGES.")
    seconds = sum(stages[name] for name in FEATURE_STAGES)
    features = json.loads((out / "metrics.json").read_text())["features_built"]
    return Answer(scores, cost, seconds, count_rows_built(home), features)


def ask_peer(route, question, cutoff, folder):
    python = peer_python(route, *FEATURETOOLS) if route == "featuretools" else sys.executable
    cost = time_command(python, PEERS, route, question, cutoff, DATA, folder / "scores.csv")
    seconds, rows, features = cost.output.split()[-3:]
    scores = pd.read_csv(folder / "scores.csv", index_col="person")
    return Answer(scores, cost, float(seconds), int(rows), int(features))


def judge(route, question, cutoff, truth):
    """Print a row of the table, and return its AUC: of a peer's two learners, the better."""
    ask = ask_wayfolk if route in ("logs", "events") else ask_peer
    with tempfile.TemporaryDirectory() as folder:
        answer = ask(route, question, cutoff, Path(folder))
    scores = answer.scores.reindex(truth["person"])
    auc = max(roc_auc_score(truth["label"], scores[name].fillna(-1)) for name in scores)
    unscored = scores.isna().any(axis=1).sum()
    print(
        f"| {question} | {cutoff} | {route} | {auc:.4f} | {unscored:,} of {len(truth):,} "
        f"| {answer.cost} | {answer.feature_seconds:.1f} s | {answer.rows:,} | {answer.features} |",
        flush=True,
    )
    return auc


def compare(questions, routes, earlier):
    print("| question | cut-off | route | AUC | no score | whole | features | rows | columns |")
    aucs = []
    for question in questions:
        logs = read_logs(question, DATA)
        # featuretools has one grocery question, so that the whole comparison stays short.
        asked = [one for one in routes if (one, question) != ("featuretools", "grocery")]
        for cutoff in (CUTOFFS[question] - timedelta(days) for days in earlier):
            truth = label_people(logs, question, pd.Timestamp(cutoff))
            aucs.append({route: judge(route, question, cutoff, truth) for route in asked})
    table = pd.DataFrame(aucs)
    for route in table.filter(["logs", "events"]) if "by-hand" in table else []:
        gains = table[route] - table["by-hand"]
        print(f"{route} less by hand: mean {gains.mean():+.4f}, least {gains.min():+.4f}")


def write_orders(folder, people, records, days=365):
    """A file a day. People shop at their own rates, a few lines at a time; some come and go."""
    rng, lines = np.random.default_rng(0), 4
    joins, leaves = rng.integers(-2 * days, days, people), rng.integers(0, 3 * days, people)
    stay = (leaves.clip(max=days) - joins.clip(min=0)).clip(min=0)
    # Whoever would leave before joining stays to the end, so that nearly everyone has records.
    leaves = np.where(stay < 30, days, leaves)
    rates = rng.gamma(2, size=people)
    rates *= records / lines / (rates * (leaves.clip(max=days) - joins.clip(min=0))).sum()
    departments, orders, written = pl.Series([f"aisle {k}" for k in range(12)]), 10**7, 0
    for day in range(days):
        buyers = np.repeat(np.arange(people), rng.poisson(rates * (joins <= day) * (day < leaves)))
        order = np.repeat(np.arange(len(buyers)), 1 + rng.poisson(lines - 1, len(buyers)))
        product = (5000 * rng.random(len(order)) ** 3).astype(int)
        midnight = np.datetime64("2024-01-01") + day
        seconds = rng.integers(7 * 3600, 22 * 3600, len(buyers)).astype("timedelta64[s]")
        pl.DataFrame(
            {
                "person_id": 100_000 + buyers[order],
                "time": (midnight + seconds[order]).astype("datetime64[ms]"),
                "order_no": orders + order,
                "product_id": product,
                "department": departments.gather(product % len(departments)),
                "quantity": rng.geometric(0.6, len(order)),
                "price": (1 + product % 97 / 4).round(2),
            }
        ).write_csv(folder / f"{midnight}.csv", datetime_format="%F %T")
        orders, written = orders + len(buyers), written + len(order)
    return written


def time_generated(share):
    with tempfile.TemporaryDirectory() as scratch:
        folder, people = Path(scratch), round(85_000 * share)
        (folder / "orders").mkdir()
        records = write_orders(folder / "orders", people, 20_000_000 * share)
        (folder / "job.toml").write_text(ORDERS_JOB)
        home, out = folder / "home", folder / "out"
        cost = time_wayfolk("run", folder / "job.toml", "--out", out, home=home)
        cutoffs = json.loads((out / "metrics.json").read_text())["cutoffs"]
        note = f"{len(cutoffs)} cut-offs, {count_rows_built(home):,} rows; target 120 s, 3 GB"
        show(f"`wayfolk run` on {people:,} people, {records:,} records", cost, note=note)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--questions", nargs="+", choices=CUTOFFS, default=list(CUTOFFS))
    parser.add_argument("--routes", nargs="*", choices=ROUTES, default=ROUTES)
    parser.add_argument("--featuretools", action="store_true", help="add it as a route")
    parser.add_argument(
        "--earlier", nargs="+", type=int, default=[0], help="days before the usual cut-offs"
    )
    parser.add_argument(
        "--generated", nargs="?", type=float, const=1, help="a share of 20 million records"
    )
    options = parser.parse_args()
    if options.generated:
        time_generated(options.generated)
    else:
        routes = [*options.routes, *(["featuretools"] if options.featuretools else [])]
        compare(options.questions, routes, options.earlier)


if __name__ == "__main__":
    main()
