"""What the model is made of: the most telling apps and features, and the blend's weights."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.features import AppFeatures, count_owners, information_gain
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.one_vs_rest import OneVsRestStack
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks.apps.training import label_people
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts

TOP_APPS, TOP_FEATURES = 8, 50


def list_telling_apps(
    features: AppFeatures, labels: Labels, apps: list[str]
) -> list[dict[str, Any]]:
    """For each target, the apps with the highest gain, and the class that their owners lean to."""
    telling = []
    for target, classes in labels.classes.items():
        rows, codes = labels.known(target)
        installed = features.installed[rows]
        gains, owners = information_gain(installed, codes), count_owners(installed, codes)
        expected = owners.sum(axis=1, keepdims=True) * np.bincount(codes) / len(codes)
        excess = np.where(owners >= MIN_GROUP, (owners - expected) / np.sqrt(expected + 1), 0)
        ranked = np.argsort(-gains, kind="stable")
        telling += [
            {
                "Target": target,
                "App": apps[app],
                "Owners lean to": classes[excess[app].argmax()],
                "Labelled owners": int(owners[app].sum()),
                "Gain, bits": gains[app],
            }
            for app in ranked[excess.max(axis=1)[ranked] > 0][:TOP_APPS]
        ]
    return telling


def rank_by_information(features: AppFeatures, labels: Labels, names: list[str]) -> pl.DataFrame:
    """The gain of being above the mean in each plain feature, summed over the targets."""
    is_above = sparse.csr_array(
        np.hstack([features.activity, features.profile]) > 0, dtype=np.float32
    )
    known = map(labels.known, labels.codes)
    gains = np.sum([information_gain(is_above[rows], codes) for rows, codes in known], axis=0)
    return pl.DataFrame(
        {"Feature": names[: len(gains)], "Gain": gains}, {"Feature": pl.String, "Gain": pl.Float64}
    )


def rank_by_splits(
    frame: OneVsRestStack, encoder: AppEncoder, features: AppFeatures, labels: Labels
) -> pl.DataFrame:
    """The gain of the last level's splits on each feature. Apps of small groups are not named."""
    owners = features.installed.sum(axis=0)
    apps = [
        f"TF-IDF × gain of {encoder.apps_[app] if owners[app] >= MIN_GROUP else 'rare apps'}"
        for app in frame.preferences_.apps_
    ]
    chances = [
        f"chance of {target} = {name}"
        for target, classes in labels.classes.items()
        for name in classes[len(classes) == 2 :]
    ]
    names = encoder.name_columns() + apps + chances
    trees = [model.estimator_.booster_ for model in frame.models_.values() if model.estimator_]
    gains = sum((booster.feature_importance("gain") for booster in trees), np.zeros(len(names)))
    return pl.DataFrame({"Feature": names, "Gain": gains})


@stored
def explain_model(training: Stored, fitted: Stored) -> Parts:
    """The report's sections on what tells most."""
    model, labels = (
        fitted.estimator("model/estimator"),
        label_people(training.frame("codes"), training),
    )
    encoder, classifier = model.encoder_, model.classifier_
    features = encoder.transform(training.frame("features").filter(labels.is_labelled))
    labels = labels[labels.is_labelled]
    if isinstance(classifier, OneVsRestStack):
        title, ranks = (
            "Gain in the last level's trees",
            rank_by_splits(classifier, encoder, features, labels),
        )
    else:
        title, ranks = (
            "Information gain of each feature, bits",
            rank_by_information(features, labels, encoder.name_columns()),
        )
    ranks = ranks.group_by("Feature").sum().filter(pl.col("Gain") > 0)
    ranks = ranks.sort("Gain", "Feature", descending=[True, False]).head(TOP_FEATURES)
    telling = blocks.section(
        "What tells most",
        "These describe the labelled people. They played no part in the evaluation.",
        blocks.table(list_telling_apps(features, labels, encoder.apps_), "The most telling apps"),
        charts.bar_chart(title, ranks, "Feature", "Gain"),
    )
    weights = classifier.weights_ if hasattr(classifier, "candidates_") else {}
    return {"sections": [*_show_weights(weights), telling], "metrics": {"blend_weights": weights}}


def _show_weights(weights: dict[str, dict[str, float]]) -> list[blocks.Section]:
    names = dict.fromkeys(name for candidates in weights.values() for name in candidates)
    rows = [
        {"Candidate": name} | {target: weights[target].get(name) for target in weights}
        for name in names
    ]
    text = "The weight of each candidate in the stored model, chosen on validation folds."
    return [blocks.section("What the model is made of", text, blocks.table(rows))] if rows else []
