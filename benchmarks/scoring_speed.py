"""`load_model().score` beside AutoGluon on Cell2Cell: one person, a million, and a cold start.

Both take a pandas frame. AutoGluon has LightGBM and CatBoost in eight bagged folds, held in memory,
and twice the time of our whole command to train. We also give ranks, and reasons for 10,000.
"""

import sys
from pathlib import Path

import polars as pl
from measure import SHARED, Cost, peer_python, run_benchmarks, show, time_command, time_wayfolk
from outbound_speed import AUTOML

SIDES = Path(__file__).with_name("scoring_sides.py")
JOB = """flow = "outbound"
output.reasons_for = 10000
[inputs.people]
path = "training.csv"
columns = { person_id = "CustomerID", label = "Churn" }
"""
COLD_STARTS = 3


def train_both(folder, scale):
    rows = pl.read_csv(SHARED / "data/cell2cell/cell2celltrain.csv.gz", infer_schema=False)
    rows = rows.sample(fraction=min(max(scale, 0.05), 1), shuffle=True, seed=0)
    test = rows[: len(rows) // 5].drop("Churn")
    rows[len(test) :].write_csv(folder / "training.csv")
    test.write_csv(folder / "test.csv")
    many = test.sample(int(1_000_000 * scale), with_replacement=True, seed=0)
    many.with_columns(CustomerID=pl.int_range(pl.len()) + 10_000_000).write_csv(folder / "many.csv")
    (folder / "churn.toml").write_text(JOB)
    ours = time_wayfolk("run", folder / "churn.toml", home=folder / "home")
    time_command(peer_python(*AUTOML), SIDES, "fit", folder, 2 * ours.seconds)


def time_sides(folder, work):
    """Our wall and CPU seconds, and then AutoGluon's."""
    for side, python in (("wayfolk", sys.executable), ("autogluon", peer_python(*AUTOML))):
        env, times = {"WAYFOLK_HOME": str(folder / "home")}, []
        for _ in range(COLD_STARTS if work == "cold" else 1):
            whole = time_command(python, SIDES, work, folder, side, env=env)
            wall, cpu = map(float, whole.output.split()[-2:])
            times.append((wall or whole.seconds, cpu))
        yield min(times)


def compare(folder, scale):
    works = {
        "one": ("one person, the median call", 5),
        "many": (f"{int(1_000_000 * scale):,} people", 4),
        "cold": ("from a new process to the first score", 2),
    }
    for work, (words, target) in works.items():
        (ours, our_cpu), (theirs, their_cpu) = time_sides(folder, work)
        cpu = f"CPU {our_cpu:.3g} s and {their_cpu:.3g} s, {their_cpu / our_cpu:.3g}x"
        show(words, Cost(ours), "AutoGluon", Cost(theirs), f"target {target}x; {cpu}")


def scoring(folder, scale):
    train_both(folder, scale)
    compare(folder, scale)


if __name__ == "__main__":
    run_benchmarks(scoring)
