"""The outbound flow on generated raw records: its time, its AUC beside the best, and its parts."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
from measure import TIMED_DAYS, run_benchmarks, show, time_call, time_wayfolk
from sklearn.metrics import roc_auc_score

from wayfolk.examples.outbound_habits import HOSTS
from wayfolk.examples.writing import write_job
from wayfolk.tasks.desensitize.phones import find_countries, spell_phone_numbers
from wayfolk.tasks.features.calls import sort_calls
from wayfolk.tasks.features.catalogue import list_features
from wayfolk.tasks.features.measures import Window, measure_features
from wayfolk.tasks.features.web import match_hosts, sort_visits

WINDOW = Window(date(2025, 3, 31), 28)
KEYS = pl.DataFrame({"pattern": list(HOSTS.values()), "category": list(HOSTS)}).explode("pattern")
SERVICES = pl.DataFrame(
    {"number": list("abcd"), "category": ["airline", "consulate", "agency", "bank"]}
)


def files_to_report(folder, scale):
    """The scores are a forecast of days that no file holds, so they meet the true chances."""
    people = int(85_000 * scale)
    job = write_job("outbound", folder, people=people, **TIMED_DAYS["outbound"])
    logs = [
        *folder.glob("signalling/*"),
        *(folder / f"{name}.csv" for name in ("calls", "web", "events")),
    ]
    records = sum(pl.scan_csv(path).select(pl.len()).collect().item() for path in logs)
    cost = time_wayfolk("run", job, "--out", folder / "out", "--reveal")
    truth = pl.read_csv(folder / "true-chances.csv").filter(pl.col("CUTOFF") == pl.max("CUTOFF"))
    scores = pl.read_csv(folder / "out" / "scores.csv", columns=["person_id", "score"]).drop_nulls()
    rows = scores.join(truth, left_on="person_id", right_on="MSISDN")
    chances = rows["CHANCE"].to_numpy()
    outcomes, weights = np.repeat([1, 0], len(rows)), np.concatenate([chances, 1 - chances])
    ours, best = (
        roc_auc_score(outcomes, np.tile(values, 2), sample_weight=weights)
        for values in (rows["score"].to_numpy(), chances)
    )
    note = f"expected AUC {ours:.4f}, best possible {best:.4f}; target 180 s, 4 GB, within 0.015"
    show(f"`wayfolk run` on {people:,} people, {records:,} records", cost, note=note)


def draw_records(rows):
    """Calls and web visits as the workspace holds them."""
    rng = np.random.default_rng(0)
    people = pl.Series([rng.bytes(16).hex() for _ in range(rows // 120)])

    def log(count):
        seconds = pl.Series(rng.integers(WINDOW.days * 86_400, size=count))
        time = pl.lit(datetime(2025, 3, 3)).cast(pl.Datetime("ms")) + pl.duration(
            seconds=seconds, time_unit="ms"
        )
        return pl.select(
            person_id=people.sample(count, with_replacement=True, seed=count),
            time=time,
            duration_s=rng.integers(300, size=count).astype(float),
        )

    hosts = pl.Series([*("m." + KEYS["pattern"]), *(f"www.site{k}.com" for k in range(20_000))])
    web = log(2 * rows // 3)
    web = web.with_columns(host=hosts.gather((len(hosts) * rng.random(len(web)) ** 3).astype(int)))
    calls, peers = log(rows // 3), pl.concat([SERVICES["number"], people])
    country = pl.Series(["CN"] * 48 + ["JP", "US"]).sample(
        len(calls), with_replacement=True, seed=0
    )
    calls = calls.with_columns(
        peer=peers.gather((len(peers) * rng.random(len(calls)) ** 3).astype(int)),
        peer_country=country,
        peer_abroad=country != "CN",
        direction=pl.lit("out"),
    )
    return people, calls, web


def build_in_pandas(people, calls, web, features):
    """The same features with plain pandas. Each distinct host is matched once."""
    patterns = dict(KEYS.rows())

    def match(host):
        return next(
            (kind for key, kind in patterns.items() if f".{host}".endswith(f".{key}")), None
        )

    calls, web = (
        rows.drop_duplicates().assign(day=lambda rows: rows["time"].dt.normalize())
        for rows in (calls, web)
    )
    web["category"] = web["host"].map({host: match(host) for host in web["host"].unique()})
    calls["category"] = calls["peer"].map(dict(SERVICES.rows()))
    topics = {
        "web_travel": web[web["category"].notna()],
        "calls_service": calls[calls["category"].notna()],
        "calls_domestic": calls[~calls["peer_abroad"]],
        "calls_abroad": calls[calls["peer_abroad"]],
    }
    week, columns = pd.Timestamp(WINDOW.cutoff - timedelta(7)), {}
    distinct = {"days": "day", "peers": "peer", "countries": "peer_country"}
    for feature in features:
        rows = topics[feature.topic]
        rows = rows[rows["category"] == feature.category] if feature.category else rows
        by_person = rows.groupby("person_id")
        if feature.measure in distinct:
            values = by_person[distinct[feature.measure]].nunique()
        elif feature.measure == "recency":
            values = (
                (by_person["day"].max() - pd.Timestamp(WINDOW.start)).dt.days + 1
            ) / WINDOW.days
        elif feature.measure == "trend":
            recent = (rows["day"] >= week).groupby(rows["person_id"]).sum()
            values = recent - (by_person.size() - recent) * 7 / (WINDOW.days - 7)
        else:
            values = (
                by_person.size() if feature.measure == "count" else by_person["duration_s"].sum()
            )
        columns[feature.name] = values
    return pd.DataFrame(columns).reindex(people.to_list()).fillna(0)


def features(folder, scale):
    """The paper's call and web features, from frames in memory. The results must agree."""
    people, calls, web = draw_records(int(6_000_000 * scale))
    wanted = list_features(["web", "calls"], {}, "paper")

    def build():
        topics = sort_visits(web.lazy(), people, KEYS) | sort_calls(
            calls.lazy(), calls.lazy(), people, SERVICES
        )
        return measure_features(topics, wanted, len(people), WINDOW)

    ours, found = time_call(build, repeats=2)
    frames = calls.to_pandas(), web.to_pandas()
    theirs, expected = time_call(lambda: build_in_pandas(people, *frames, wanted), repeats=2)
    np.testing.assert_allclose(found.to_numpy(), expected[found.columns], rtol=1e-5, atol=1e-5)
    show(f"{len(wanted)} features from {len(calls) + len(web):,} records", ours, "pandas", theirs)


def hosts(folder, scale):
    names = pl.Series([f"m{k % 7}.site{k}.com" for k in range(int(1_000_000 * scale))])
    for count in (10, 10_000):
        keys = pl.DataFrame(
            {"pattern": [f"site{k}.com" for k in range(count)], "category": "hotels"}
        )
        cost, _ = time_call(lambda keys=keys: match_hosts(names, keys), repeats=3)
        show(f"matching {len(names):,} distinct hosts to {count:,} patterns", cost)


def phone_numbers(folder, scale):
    numbers = 13_500_000_000 + np.random.default_rng(0).choice(10**8, int(1_000_000 * scale), False)
    written = "+86" + pl.Series(numbers).cast(pl.String)
    cost, _ = time_call(lambda: find_countries(spell_phone_numbers(written, "CN")))
    show(f"reading {len(numbers):,} distinct phone numbers", cost)


if __name__ == "__main__":
    run_benchmarks(files_to_report, features, hosts, phone_numbers)
