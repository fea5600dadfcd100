"""One side of scoring_speed.py, in its own environment. It prints wall and CPU seconds.

python scoring_sides.py fit FOLDER SECONDS                 trains AutoGluon
python scoring_sides.py one|many|cold FOLDER wayfolk|autogluon
"""

import resource
import sys
import time
from statistics import median

import pandas as pd

ID, LABEL = "CustomerID", "Churn"
WARM_UP, CALLS = 10, 200


def fit(folder, seconds):
    from autogluon.tabular import TabularPredictor

    predictor = TabularPredictor(LABEL, eval_metric="roc_auc", path=f"{folder}/peer", verbosity=0)
    predictor.fit(
        pd.read_csv(f"{folder}/training.csv").drop(columns=ID),
        hyperparameters={"GBM": {}, "CAT": {}},
        num_bag_folds=8,
        time_limit=float(seconds),
    )
    return 0, 0


def load(folder, side):
    """A function from a pandas frame to its scores, with the model in memory."""
    if side == "wayfolk":
        import wayfolk

        model = wayfolk.load_model("churn")
        return lambda people: model.score(people=people)["score"]
    from autogluon.tabular import TabularPredictor

    predictor = TabularPredictor.load(f"{folder}/peer", verbosity=0)
    predictor.persist()
    return lambda people: predictor.predict_proba(people)["Yes"]


def time_scoring(score, people):
    wall, cpu = time.perf_counter(), time.process_time()
    assert len(score(people)) == len(people)
    return time.perf_counter() - wall, time.process_time() - cpu


def one(folder, side):
    """The median call. Each is about another person, whom no model was trained on."""
    score, people = load(folder, side), pd.read_csv(f"{folder}/test.csv")
    times = [time_scoring(score, people.iloc[[k]]) for k in range(WARM_UP + CALLS)]
    return map(median, zip(*times[WARM_UP:], strict=True))


def many(folder, side):
    score, people = load(folder, side), pd.read_csv(f"{folder}/many.csv")
    score(people[:1000])
    return time_scoring(score, people)


def cold(folder, side):
    """The caller times the whole process."""
    time_scoring(load(folder, side), pd.read_csv(f"{folder}/test.csv", nrows=1))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return 0, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    print(*globals()[sys.argv[1]](*sys.argv[2:]))
