"""What runs in a peer's own environment. It prints its seconds, and saves its predictions.

python outbound_peers.py mrmr TABLE
python outbound_peers.py autogluon|best_trees|best_of_all|flaml TRAINING TEST SECONDS PREDICTIONS
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd

BAGGED = {"hyperparameters": {"GBM": {}, "CAT": {}}, "num_bag_folds": 8}
BEST = {"presets": "best_quality"}
TREES = ["GBM", "CAT", "XGB", "RF", "XT"]


def mrmr(table):
    from mrmr import mrmr_classif

    rows = pd.read_csv(table)
    labels, seconds = rows.pop("label"), []
    for _ in range(2):  # the first call starts its workers
        started = time.perf_counter()
        mrmr_classif(rows, labels, K=15, show_progress=False)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def autogluon(training, test, seconds, predictions, settings=BAGGED):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("label", eval_metric="roc_auc", path=folder, verbosity=0)
        predictor.fit(pd.read_csv(training), time_limit=float(seconds), **settings)
        predictor.persist()
        started = time.perf_counter()
        np.save(predictions, predictor.predict_proba(pd.read_csv(test))[1])
        return time.perf_counter() - started


best_of_all = partial(autogluon, settings=BEST)
best_trees = partial(autogluon, settings=BEST | {"included_model_types": TREES})


def flaml(training, test, seconds, predictions):
    from flaml import AutoML

    rows, search = pd.read_csv(training), AutoML()
    labels = rows.pop("label")
    search.fit(
        rows, labels, task="classification", metric="roc_auc", time_budget=float(seconds), verbose=0
    )
    started = time.perf_counter()
    np.save(predictions, search.predict_proba(pd.read_csv(test))[:, 1])
    return time.perf_counter() - started


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
