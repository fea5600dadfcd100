"""Speed of the outbound flow on ready tables, beside scikit-learn, mrmr-selection and AutoML."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from measure import (
    SHARED,
    Cost,
    peer_python,
    run_benchmarks,
    show,
    time_call,
    time_command,
    time_wayfolk,
)
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import wayfolk
from wayfolk.models.folds import assign_folds, fold_rows
from wayfolk.models.mrmr import MRMRSelector
from wayfolk.models.stacking import ThreeLevelStack

PEERS = Path(__file__).with_name("outbound_peers.py")
AUTOML = ("automl", "autogluon.tabular[lightgbm,catboost]", "flaml[automl]", "pyarrow")
ALL_LEARNERS = ("autogluon", "torch==2.13.0", "autogluon.tabular[lightgbm,catboost,xgboost,fastai]")
TABLE_JOB = """flow = "outbound"
name = "table"
inputs.people.path = "training.csv"
score.inputs.people.path = "test.csv"
"""
SEPARATORS = {"cell2cell": ",", "bank-marketing": ";", "hotel-bookings": ","}
JOBS = ("cell2cell", "hotel-bookings")


def read_table(name, scale):
    """A job's table as training and test rows, with no row repeated."""
    source = wayfolk.load_job(SHARED / "jobs" / f"{name}.toml").inputs.people
    settings = {"separator": SEPARATORS[name], "null_values": ["NA", "NULL"]}
    rows = pl.read_csv(source.path, infer_schema_length=None, **settings)
    rows = rows.sample(fraction=min(scale, 1), seed=0)
    labels = rows[source.columns["label"]].cast(pl.String).is_in(["Yes", "yes", "1"]).cast(pl.Int8)
    rows = rows.drop(*source.ignore, *source.columns.values())
    rows = rows.with_columns(label=labels).unique(rows.columns, maintain_order=True, keep="first")
    is_test = assign_folds(rows["label"].to_numpy(), 5, 11) == 0
    return rows.filter(~is_test), rows.filter(is_test)


def time_peer(environment, *arguments):
    output = time_command(peer_python(*environment), PEERS, *arguments).output
    return Cost(float(output.split()[-1]))


def train_on(folder, training, effort="normal"):
    """Run the command on these rows, and return its cost."""
    training.write_csv(folder / "training.csv")
    (folder / "job.toml").write_text(TABLE_JOB)
    return time_wayfolk(
        "run", folder / "job.toml", "--promote", f"--set=effort={effort}", home=folder / "home"
    )


def whole_command(folder, scale):
    for name in JOBS if scale >= 1 else ["iranian-churn"]:
        cost = time_wayfolk("run", SHARED / "jobs" / f"{name}.toml", "--out", folder)
        auc = json.loads((folder / "metrics.json").read_text()).get("auc")
        show(f"`wayfolk run` on {name}", cost, note=f"AUC {auc:.3f}; target 45 s and 2 GB")


def fit_plain_stack(matrix, labels, tested):
    """The paper's stack as one would write it with scikit-learn, on all cores."""
    splits, outputs, test_outputs = fold_rows(assign_folds(labels, 5)), [], []
    for _ in range(2):
        inputs, test_inputs = (
            np.column_stack([matrix, *outputs]),
            np.column_stack([tested, *test_outputs]),
        )
        for learner in (
            LogisticRegression(max_iter=2000),
            KNeighborsClassifier(15),
            LGBMClassifier(verbosity=-1, n_jobs=1),
            AdaBoostClassifier(),
        ):
            outputs.append(cross_val_predict(learner, inputs, labels, cv=splits, n_jobs=-1))
            test_outputs.append(learner.fit(inputs, labels).predict(test_inputs))
    products, test_products = (
        np.column_stack([a * b for a, b in combinations(columns, 2)])
        for columns in (outputs, test_outputs)
    )
    forest = RandomForestClassifier(n_jobs=-1, random_state=0).fit(products, labels)
    return forest.predict_proba(test_products)[:, 1]


def paper_stack(folder, scale):
    """The peer is given the selected, standardised columns for nothing."""
    training, test = read_table("cell2cell", scale)
    features, labels, stack = (
        training.drop("label"),
        training["label"].to_numpy(),
        ThreeLevelStack(),
    )
    stack.fit(features[:300], labels[:300]).predict_proba(test[:10])  # loads the compiled kernels
    ours, our_scores = time_call(lambda: stack.fit(features, labels).predict_proba(test)[:, 1])
    matrix, tested = stack.prepare(features), stack.prepare(test)
    theirs, their_scores = time_call(lambda: fit_plain_stack(matrix, labels, tested))
    aucs = [roc_auc_score(test["label"], scores) for scores in (our_scores, their_scores)]
    work = f"the paper's stack, untuned, on {len(training):,} Cell2Cell rows"
    show(work, ours, "plain scikit-learn", theirs, f"AUC {aucs[0]:.3f} and {aucs[1]:.3f}")


def mrmr(folder, scale):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(int(50_000 * scale), 50)) @ (
        np.eye(50) + rng.normal(0, 0.1, (50, 50))
    )
    rows, labels = pl.from_numpy(matrix), (matrix[:, :10].sum(axis=1) > 2).astype(int)
    rows.with_columns(label=labels).write_csv(folder / "table.csv")
    ours, _ = time_call(lambda: MRMRSelector(15).fit(rows, labels), repeats=2)
    theirs = time_peer(("mrmr", "mrmr-selection"), "mrmr", folder / "table.csv")
    show(f"mRMR, 15 of 50 features, {len(rows):,} rows", ours, "mrmr-selection", theirs)


def compare_accuracy(folder, scale, effort, times, peers):
    """Each peer has `times` our whole command's time; all are judged on the same other rows."""
    for name in SEPARATORS:
        training, test = read_table(name, scale)
        (own := folder / name).mkdir()
        test.drop("label").write_csv(own / "test.csv")
        ours = train_on(own, training, effort)
        time_wayfolk("score", own / "job.toml", "--out", own / "out", home=own / "home")
        scores = {"ours": pl.read_csv(own / "out/scores.csv").sort("person_id")["score"]}
        for peer, environment in peers.items():
            files = own / "training.csv", own / "test.csv"
            time_peer(environment, peer, *files, times * ours.seconds, own / "peer.npy")
            scores[peer] = np.load(own / "peer.npy")
        judged = pl.DataFrame(scores).with_columns(test["label"]).drop_nulls()  # minors have none
        aucs = (f"{who} {roc_auc_score(judged['label'], judged[who]):.4f}" for who in scores)
        show(f"{effort}, {len(training):,} rows of {name}", ours, note=f"AUC: {', '.join(aucs)}")


def automl(folder, scale):
    compare_accuracy(folder, scale, "normal", 2, {"autogluon": AUTOML, "flaml": AUTOML})


def best_trees(folder, scale):
    compare_accuracy(folder, scale, "normal", 10, {"best_trees": AUTOML})


def thorough(folder, scale):
    compare_accuracy(folder, scale, "thorough", 2, {"best_of_all": ALL_LEARNERS})


def scoring(folder, scale):
    """Our whole command, from the file to ranked scores, beside reading and predicting alone."""
    training, test = read_table("cell2cell", max(scale, 0.1))
    trained = train_on(folder, training)
    people = test.drop("label").sample(int(1_000_000 * scale), with_replacement=True, seed=0)
    people.write_csv(folder / "test.csv")
    ours = time_wayfolk("score", folder / "job.toml", home=folder / "home")
    files = folder / "training.csv", folder / "test.csv"
    theirs = time_peer(AUTOML, "autogluon", *files, 2 * trained.seconds, folder / "peer.npy")
    work = f"`wayfolk score` on {len(people):,} people"
    show(work, ours, "AutoGluon's prediction", theirs)


if __name__ == "__main__":
    run_benchmarks(whole_command, paper_stack, mrmr, automl, best_trees, thorough, scoring)
