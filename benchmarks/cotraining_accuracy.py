"""Log loss of the cotraining flow's models on real data, with a tenth of the labels.

The other nine tenths are the unlabelled people. Their hidden labels are the test.
"""

from collections import defaultdict

import numpy as np
from apps_data import (
    HEALTH,
    list_baselines,
    measure,
    read_movielens,
    read_survey,
    show_losses,
    tuned_logistic,
)

from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.linear import EmbeddingClassifier, choose_people_to_label
from wayfolk.models.apps.methods import METHODS

SEEDS = range(5)


def split(count, seed):
    return np.split(np.random.default_rng(seed).permutation(count), [count // 10])


def compare(name, sample, methods=("paper", "auto")):
    labels, runs = sample.labels, defaultdict(list)
    for seed in SEEDS:
        train, test = split(len(labels), seed)
        for baseline, matrix in list_baselines(sample).items():
            runs[baseline].append(
                measure(tuned_logistic(matrix, labels, train, test), labels[test])
            )
        for method in methods:
            model = METHODS["cotraining", method].build(labels, seed).model
            model.fit(sample.people, labels.without(test))
            parts = model.classifier_.predict_parts(model.encoder_.transform(sample.people[test]))
            for part, prediction in parts.items():
                if len(prediction) == len(labels.codes):
                    shown = method if part == MODEL else f"{method}: {part}"
                    runs[shown].append(measure(prediction, labels[test]))
    show_losses(name, runs)


def compare_new_labels(name, sample):
    """Double the labels at random, or as to_label.csv advises, and test on a fifth of all."""
    features = AppEncoder(dimensions=64).fit(sample.people).transform(sample.people)
    labels, runs = sample.labels, defaultdict(list)
    for seed in range(20):
        train, rest = split(len(labels), seed)
        test, pool = np.split(rest, [len(labels) // 5])
        people = np.r_[train, pool]
        is_labelled = np.arange(len(people)) < len(train)
        advised = people[choose_people_to_label(features[people], is_labelled, len(train))]
        for way, more in {"at random": pool[: len(train)], "as advised": advised}.items():
            rows = np.r_[train, more]
            model = EmbeddingClassifier().fit(features[rows], labels[rows])
            runs[way].append(measure(model.predict_parts(features[test])[MODEL], labels[test]))
    show_losses(f"{name}, labels doubled", runs)


if __name__ == "__main__":
    targets = ["sex", "age", "education", "occupation"]
    for name, read in {"app survey": read_survey, "MovieLens 100K": read_movielens}.items():
        sample = read(targets)
        compare(name, sample)
        compare_new_labels(name, sample)
    compare("app survey, health allowed", read_survey(["sex"], HEALTH), ["auto"])
