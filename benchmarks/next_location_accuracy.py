"""Accuracy of the next-location flow: `python benchmarks/next_location_accuracy.py [--only NAME]`.

`stays` and `anchors` use the generated city. The others read real data from ../shared.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from measure import SHARED, run_benchmarks, time_wayfolk
from next_location_speed import time_peer

from wayfolk.examples.city import build_city
from wayfolk.examples.population import generate_people
from wayfolk.tasks.report.blocks import format_interval

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stay_checks import (
    city_records,
    clean,
    judge_movement,
    kept_records,
    match_stays,
    measure_path,
    read_trace,
)


def run_job(folder, job):
    for method in ("auto", "paper"):
        time_wayfolk("run", job, "--out", folder, "--set", f"method={method}")
        show_metrics(method, folder)


def show_metrics(method, folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    print(f"\n{metrics['name']}, {method}: {metrics['test_visits']:,} visits tested")
    for model, results in metrics["comparison"].items():
        routes = metrics["k_gram_precision"][model]
        values = [one["value"] for one in (*results.values(), routes["2-gram"], routes["5-gram"])]
        gap = results["accuracy at 1"]
        lead = f"{gap['gap_low']:+.3f} to {gap['gap_high']:+.3f}"
        print(f"| {model} | {' | '.join(f'{value:.3f}' for value in values)} | {lead} |")
    for model, results in metrics["leaving_time"].items():
        print("", model, *(format_interval(one) for one in results.values()), "", sep=" | ")


def hangzhou_stays(folder, scale):
    run_job(folder, SHARED / "jobs" / "hangzhou-people.toml")


def hangzhou_fixes(folder, scale):
    """Each fix read as a visit."""
    job = folder / "job.toml"
    job.write_text(
        'flow = "next-location"\nname = "fixes"\ntimezone = "Asia/Shanghai"\n[inputs.visits]\n'
        f"path = '{SHARED / 'data/hangzhou-people/movement.csv'}'\n"
        'columns = { person_id = "id", place_id = "loc" }\n'
    )
    run_job(folder, job)


def nyc_checkins(folder, scale):
    run_job(folder, SHARED / "jobs" / "nyc-checkins.toml")


def stays(folder, scale):
    """The share of true stays that are found, and of found ones that are false."""
    city = build_city(generate_people(round(200 * scale), seed=7), days=28, seed=7)
    for events, handovers in (
        (220, True),
        (48, True),
        (20, True),
        (10, True),
        (220, False),
        (48, False),
        (20, False),
    ):
        records = city_records(city, events, handovers)
        shares = [
            f"{share:.1%}"
            for method in ("auto", "paper")
            for share in match_stays(clean(records, method=method)[0], city)
        ]
        a_day = len(records) / city.days / len(city.ids)
        print(f"| {a_day:.0f} | {'yes' if handovers else 'no'} | {' | '.join(shares)} |")


def anchors(folder, scale):
    """Homes and workplaces (the share right, the number wrong), and total flows over the truth."""
    for days, events, handovers in (
        (28, 220, True),
        (14, 220, True),
        (28, 48, False),
        (28, 20, False),
    ):
        homes, work, flows = judge_movement(round(500 * scale), days, 7, events, handovers)
        judged = (f"{right:.1%} | {wrong}" for right, wrong in (homes, work))
        print("", days, events, handovers, *judged, f"{flows - 1:+.1%}", "", sep=" | ")


def beside_trackintel(folder, scale):
    """Homes, workplaces and trips of both, from the same real stays."""
    time_wayfolk(
        "run", SHARED / "jobs/hangzhou-people.toml", "--out", folder, "--set", "train=false"
    )
    time_peer("trackintel_tables", folder)
    ours, theirs = (pl.read_parquet(folder / f"{by}anchors.parquet") for by in ("", "peer-"))
    for (method, purpose), named in sorted(
        theirs.group_by("method", "purpose"), key=lambda one: one[0]
    ):
        both = ours.drop_nulls(purpose).join(named, "person_id")
        counts = (
            ours[purpose].count(),
            len(named),
            len(both),
            (both[purpose] == both["place_id"]).sum(),
        )
        print("{} {}: ours {}, theirs {}, both {}, the same {}".format(method, purpose, *counts))
    ours, theirs = (pl.read_parquet(folder / f"{by}trips.parquet") for by in ("", "peer-"))
    theirs = theirs.with_columns(pl.col("start").cast(ours["start"].dtype))
    alone = theirs.join(ours, theirs.columns, "anti")
    print(
        f"trips: ours {len(ours):,}, theirs {len(theirs):,}, same {len(theirs) - len(alone):,};",
        f"{(alone['origin'] == alone['destination']).sum():,} of their others end where they began",
    )


def trace(folder, scale):
    """How far the path of masts lies from GPS, and how much too long it is."""
    records = read_trace()
    for name, kept in (
        ("raw", records),
        *((method, kept_records(records, method)) for method in ("auto", "paper")),
    ):
        metres, ratio = measure_path(kept, records)
        off = f"{np.median(metres):.0f} m | {metres.mean():.0f} m"
        print(f"| {name} | {len(kept):,} | {off} | {ratio:.2f} |")


if __name__ == "__main__":
    run_benchmarks(
        stays, anchors, trace, beside_trackintel, hangzhou_stays, hangzhou_fixes, nyc_checkins
    )
