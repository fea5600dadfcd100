"""Test AUC of `auto` or `paper` on the five real tables, beside the report's baselines.

python benchmarks/outbound_accuracy.py [--method paper] [--seeds 0 1 2] [--jobs cell2cell]
"""

import argparse
import os
import tempfile
import time

import numpy as np
from measure import SHARED

import wayfolk

JOBS = ["iranian-churn", "bank-marketing", "cell2cell", "cell2cell-travel", "hotel-bookings"]


def measure_job(name, method, seed):
    """The AUC of the model, default LightGBM and logistic regression on one split."""
    job = wayfolk.load_job(SHARED / "jobs" / f"{name}.toml", [f"method={method}", f"seed={seed}"])
    started = time.process_time()
    metrics = wayfolk.run(job).metrics
    aucs = [model["AUC"]["value"] for model in metrics["comparison"].values()]
    learners = ", ".join(metrics.get("learners", []))
    print(
        f"  seed {seed}: {np.round(aucs[:3], 4)}, {time.process_time() - started:.0f} CPU s, "
        f"{metrics['features_kept']} features; {learners}",
        flush=True,
    )
    return aucs[:3]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", nargs="+", default=JOBS)
    options = parser.parse_args()
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "ERROR")
    print("| job | ours | default LightGBM | logistic regression | gain |")
    gains = []
    with tempfile.TemporaryDirectory() as home:
        os.environ["WAYFOLK_HOME"] = home
        for name in options.jobs:
            ours, *theirs = np.mean(
                [measure_job(name, options.method, seed) for seed in options.seeds], axis=0
            )
            gains.append(ours - max(theirs))
            print(
                f"| {name} | {ours:.4f} | {theirs[0]:.4f} | {theirs[1]:.4f} | {gains[-1]:+.4f} |",
                flush=True,
            )
    print(f"Mean gain {np.mean(gains):+.4f}")


if __name__ == "__main__":
    main()
