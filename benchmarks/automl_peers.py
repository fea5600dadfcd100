"""AutoGluon and FLAML, each run by the Python of its own environment.

python automl_peers.py autogluon|flaml FOLDER SECONDS   fits train.parquet, prints the test AUC
python automl_peers.py predict FOLDER                   scores many.csv with AutoGluon's model
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score


def autogluon(folder, train, test, seconds):
    from autogluon.tabular import TabularPredictor

    predictor = TabularPredictor("label", eval_metric="roc_auc", path=folder / "model", verbosity=0)
    predictor.fit(
        train, hyperparameters={"GBM": {}, "CAT": {}}, num_bag_folds=5, time_limit=seconds
    )
    return predictor.predict_proba(test).iloc[:, 1]


def flaml(folder, train, test, seconds):
    from flaml import AutoML

    search = AutoML()
    search.fit(
        dataframe=train,
        label="label",
        task="classification",
        metric="roc_auc",
        time_budget=seconds,
        verbose=0,
    )
    return search.predict_proba(test.drop(columns="label"))[:, 1]


def predict(folder):
    from autogluon.tabular import TabularPredictor

    people = pd.read_csv(folder / "many.csv", engine="pyarrow")
    scores = TabularPredictor.load(folder / "model").predict_proba(people).iloc[:, 1]
    scores.to_csv(folder / "theirs.csv")


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    if name == "predict":
        predict(folder)
    else:
        train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
        scores = {"autogluon": autogluon, "flaml": flaml}[name](
            folder, train, test, float(sys.argv[3])
        )
        print(roc_auc_score(test["label"], scores))
