"""Three questions on real logs, and how an analyst answers them by hand or with featuretools.

python outbound_logs_peers.py by-hand|featuretools QUESTION CUTOFF DATA SCORES

It saves a column of scores for each learner, and prints its features' seconds, rows and number.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

HORIZON = pd.Timedelta(days=30)
TRAINING_CUTOFFS = 6  # a horizon apart
ALWAYS = 10_000  # days
OUTCOMES = {"retail": "purchases", "grocery": "purchases", "coupons": "coupons"}
# Features by hand, as (log, measure, days back).
CORE = [
    *(("purchases", measure, ALWAYS) for measure in ("recency", "tenure", "mean_gap")),
    *(("purchases", one, days) for one in ("days", "value") for days in (30, 90, 180, ALWAYS)),
    ("purchases", "daily_value", ALWAYS),
]
OF_PURCHASES = [
    *(("purchases", measure, 7) for measure in ("days", "value")),
    *(("purchases", "rows", days) for days in (30, 90, 180, ALWAYS)),
]
OF_COUPONS = [
    ("coupons", "recency", ALWAYS),
    *(("coupons", "days", days) for days in (30, 90, ALWAYS)),
    *(("campaigns", "rows", days) for days in (30, ALWAYS)),
]


def read_logs(question, data):
    """The question's logs, each with `person` and `time`. Purchases have `order` and `value`."""
    if question == "retail":
        files = sorted((data / "online-retail").glob("*.csv.gz"))
        rows = pd.concat([pd.read_csv(file, dtype={"InvoiceNo": str}) for file in files])
        rows = rows.dropna(subset="CustomerID").astype({"CustomerID": int})
        rows["value"] = rows["Quantity"] * rows["UnitPrice"]
        rows = rows.rename(columns={"CustomerID": "person", "InvoiceNo": "order"})
        return {"purchases": _with_time(rows.reset_index(drop=True), "InvoiceDate")}
    folder = data / "complete-journey"
    rows = pd.read_parquet(folder / "transactions.parquet")
    rows = rows.rename(columns={"basket_id": "order", "sales_value": "value"})
    logs = {"purchases": _with_time(rows, "transaction_timestamp")}
    if question == "coupons":
        redeemed = pd.read_csv(folder / "coupon_redemptions.csv")
        logs["coupons"] = _with_time(redeemed, "redemption_date")
        logs["campaigns"] = _with_time(pd.read_csv(folder / "campaigns.csv"), "start_date")
    return logs


def _with_time(rows, column):
    rows = rows.rename(columns={"household_id": "person", column: "time"})
    return rows.assign(time=pd.to_datetime(rows["time"]))


def label_people(logs, question, cutoff):
    """Everyone with a purchase before the cut-off, and whether the outcome follows it."""
    purchases, outcomes = logs["purchases"], logs[OUTCOMES[question]]
    people = np.unique(purchases.loc[purchases["time"] < cutoff, "person"])
    within = outcomes["time"].between(cutoff, cutoff + HORIZON, inclusive="left")
    labels = np.isin(people, outcomes.loc[within, "person"])
    return pd.DataFrame({"person": people, "time": cutoff, "label": labels})


def build_by_hand(logs, asked, question, data):
    wanted = CORE + (OF_COUPONS if question == "coupons" else OF_PURCHASES)
    daily = {
        name: rows.assign(value=rows.get("value", 0), day=rows["time"].dt.normalize())
        .groupby(["person", "day"], as_index=False)
        .agg(rows=("value", "size"), value=("value", "sum"))
        for name, rows in logs.items()
    }
    parts = []
    for cutoff, people in asked.groupby("time", sort=False)["person"]:
        columns = {
            f"{log}_{measure}_{days}": _measure(daily[log], cutoff, days, people)[measure]
            for log, measure, days in wanted
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts)


def _measure(daily, cutoff, days, people):
    rows = daily.assign(ago=(cutoff - daily["day"]).dt.days)
    by_person = rows[rows["ago"].between(1, days)].groupby("person")
    found = by_person.agg(
        recency=("ago", "min"),
        tenure=("ago", "max"),
        days=("ago", "size"),
        rows=("rows", "sum"),
        value=("value", "sum"),
        daily_value=("value", "mean"),
    )
    found["mean_gap"] = found["tenure"] / found["days"]
    return found.reindex(people).fillna({"recency": 365}).fillna(0)


def build_with_featuretools(logs, asked, question, data):
    """Deep feature synthesis over people, orders and lines: of all history, and of 90 days."""
    import featuretools

    people = pd.DataFrame({"person": pd.concat(one["person"] for one in logs.values()).unique()})
    if question == "coupons":
        households = pd.read_csv(data / "complete-journey" / "demographics.csv")
        people = people.merge(households.rename(columns={"household_id": "person"}), how="left")
        logs = logs | {"purchases": _sum_baskets(logs["purchases"])}
    entities = featuretools.EntitySet()
    entities.add_dataframe(people, "people", index="person")
    for name, rows in logs.items():
        codes = rows.filter(regex="_id$|_upc$|Code$").columns.union(rows.select_dtypes("O").columns)
        kinds = dict.fromkeys(codes.drop("order", errors="ignore"), "Categorical")
        if "order" in rows:
            rows = rows.assign(order=pd.factorize(rows["order"])[0])
        entities.add_dataframe(rows.copy(), name, f"{name}_row", kinds, None, True, "time")
        if "order" in rows:
            entities.normalize_dataframe(name, "orders", "order", additional_columns=["person"])
        entities.add_relationship(
            "people", "person", "orders" if "order" in rows else name, "person"
        )
    entities.add_last_time_indexes()
    totals = ["count", "sum", "mean", "num_unique"]
    timing = ["time_since_last", "time_since_first", "avg_time_between"]
    parts = [
        featuretools.dfs(
            entityset=entities,
            target_dataframe_name="people",
            cutoff_time=asked[["person", "time"]],
            include_cutoff_time=False,
            agg_primitives=primitives,
            trans_primitives=[],
            primitive_options={"num_unique": {"ignore_dataframes": ["orders"]}},
            max_depth=2,
            training_window=window,
        )[0].reset_index(drop=True)
        for window, primitives in ((None, [*totals, "max", *timing]), ("90 days", totals[:2]))
    ]
    features = pd.concat([parts[0], parts[1].select_dtypes("number")], axis=1)
    features = pd.get_dummies(features).astype(float)
    return features.set_axis(range(features.shape[1]), axis=1)


def _sum_baskets(lines):
    """A row for each basket. On the grocer's 1.47 million lines, synthesis takes minutes."""
    amounts = ["quantity", "value", "retail_disc", "coupon_disc", "coupon_match_disc"]
    kept = dict.fromkeys(["person", "time", "store_id"], "first")
    totals = dict.fromkeys(amounts, "sum") | {"product_id": "size"}
    baskets = lines.groupby("order").agg(kept | totals).reset_index(drop=True)
    return baskets.rename(columns={"product_id": "lines"})


def answer(route, question, cutoff, data, scores):
    os.environ["ALTERYX_OPEN_SRC_UPDATE_CHECKER"] = "False"
    cutoff, data = pd.Timestamp(cutoff), Path(data)
    logs = read_logs(question, data)
    cutoffs = [cutoff - back * HORIZON for back in range(TRAINING_CUTOFFS, -1, -1)]
    asked = pd.concat([label_people(logs, question, one) for one in cutoffs], ignore_index=True)
    trees = {"num_leaves": 15, "min_child_samples": 50, "colsample_bytree": 0.5, "reg_lambda": 10}
    learners = {
        "LightGBM": LGBMClassifier(n_estimators=200, learning_rate=0.03, verbosity=-1, **trees)
    }
    if route == "by-hand":
        build = build_by_hand
        learners["logistic regression"] = make_pipeline(
            FunctionTransformer(np.arcsinh), StandardScaler(), LogisticRegression(max_iter=1000)
        )
    else:
        import featuretools  # noqa: F401  (loading it is no part of the features' time)

        build = build_with_featuretools
    started = time.perf_counter()
    features = build(logs, asked, question, data)
    seconds = time.perf_counter() - started
    is_test = (asked["time"] == cutoff).to_numpy()
    found = asked.loc[is_test, ["person"]]
    for name, learner in learners.items():
        learner.fit(features[~is_test], asked.loc[~is_test, "label"])
        found[name] = learner.predict_proba(features[is_test])[:, 1]
    found.to_csv(scores, index=False)
    return seconds, *features.shape


if __name__ == "__main__":
    print(*answer(*sys.argv[1:]))
