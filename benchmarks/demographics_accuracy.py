"""Log loss of the demographics flow's models on real data, over five folds."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from apps_data import (
    list_baselines,
    measure,
    read_movielens,
    read_survey,
    show_losses,
    tuned_logistic,
)
from sklearn.model_selection import KFold

from wayfolk.models.apps.methods import METHODS


def compare(name, sample, methods, shuffle=False):
    labels, runs = replace(sample.labels, wants_joint=True), defaultdict(list)
    if shuffle:
        labels = labels[np.random.default_rng(0).permutation(len(labels))]
    baselines = {} if shuffle else list_baselines(sample)
    for train, test in KFold(5, shuffle=True, random_state=0).split(np.arange(len(labels))):
        for baseline, matrix in baselines.items():
            runs[baseline].append(
                measure(tuned_logistic(matrix, labels, train, test), labels[test])
            )
        prior = {
            target: np.tile(labels[train].prior(target), (len(test), 1)) for target in labels.codes
        }
        runs["prior"].append(measure(prior, labels[test]))
        for method in methods:
            model = METHODS["demographics", method].build(labels, 0).model
            prediction = model.fit(sample.people[train], labels[train]).predict_targets(
                sample.people[test]
            )
            runs[method].append(measure(prediction, labels[test]))
    show_losses(name, runs)


if __name__ == "__main__":
    for name, read in {"app survey": read_survey, "MovieLens 100K": read_movielens}.items():
        sample = read(["sex", "age"])
        compare(name, sample, ["paper", "auto"])
        compare(f"{name}, labels shuffled", sample, ["auto"], shuffle=True)
