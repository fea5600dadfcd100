"""What the model is made of, whether co-training helped, and whether more labels would."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from scipy import sparse

from wayfolk.models.apps.classifier import MODEL, Blend
from wayfolk.models.apps.cotraining import COTRAINED, LABELS_ONLY, VIEWS
from wayfolk.models.apps.encoder import VIEW_NAMES, AppEncoder
from wayfolk.models.apps.features import AppFeatures, count_owners, information_gain
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.linear import choose_people_to_label, trace_learning_curve
from wayfolk.models.apps.methods import NETWORKS
from wayfolk.models.apps.one_vs_rest import OneVsRestStack
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.artifacts import Named
from wayfolk.tasks.apps.evaluation import LOG_LOSS, measure
from wayfolk.tasks.apps.model import AppsModel
from wayfolk.tasks.apps.training import HeldOut, Split, read_held_out
from wayfolk.tasks.metrics import Standing
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result

TOP_APPS, TOP_FEATURES = 8, 50
BOTH_VIEWS = "Both, labels only"
VERDICTS = {Standing.BEATS: "yes", Standing.LOSES: "no, it hurt"}
SHARED_STEPS = {
    "auto": "Test people were left out of their fold altogether.",
    "paper": "The views' categories and ranges were learnt from everyone, without labels.",
}


class LabelPlan(Result):
    to_label: Annotated[pl.LazyFrame, Named("out/to_label.csv")]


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
    return pl.DataFrame({"Feature": names[: len(gains)], "Gain": gains})


def rank_by_splits(
    stack: OneVsRestStack, encoder: AppEncoder, features: AppFeatures, labels: Labels
) -> pl.DataFrame:
    """The gain of the last level's splits on each feature. Apps of small groups are not named."""
    owners = features.installed.sum(axis=0)
    apps = [
        f"TF-IDF × gain of {encoder.apps_[app] if owners[app] >= MIN_GROUP else 'rare apps'}"
        for app in stack.preferences_.apps_
    ]
    binaries = [
        f"probability of {target} = {name}"
        for target, classes in labels.classes.items()
        for name in classes[len(classes) == 2 :]
    ]
    names = encoder.name_columns() + apps + binaries
    trees = [model.estimator_.booster_ for model in stack.models_.values() if model.estimator_]
    gains = sum((booster.feature_importance("gain") for booster in trees), np.zeros(len(names)))
    return pl.DataFrame({"Feature": names, "Gain": gains})


@cached_task(version=3)
def explain_model(split: Split, model: AppsModel) -> Result:
    """The report's sections on the blend's weights and on what tells most."""
    encoder, classifier = model.estimator.encoder_, model.estimator.classifier_
    labels = split.shown_labels()
    features = encoder.transform(split.rows.filter(labels.is_labelled))
    labels = labels[labels.is_labelled]
    if isinstance(classifier, OneVsRestStack):
        title = "Gain in the last level's trees"
        ranks = rank_by_splits(classifier, encoder, features, labels)
    else:
        title = "Information gain of each feature, bits"
        ranks = rank_by_information(features, labels, encoder.name_columns())
    ranks = ranks.group_by("Feature").sum().filter(pl.col("Gain") > 0)
    ranks = ranks.sort("Gain", "Feature", descending=[True, False]).head(TOP_FEATURES)
    telling = blocks.section(
        "What tells most",
        "An app's gain is how much having it tells of the target. This played no part in the test.",
        blocks.table(list_telling_apps(features, labels, encoder.apps_), "The most telling apps"),
        charts.bar_chart(title, ranks, "Feature", "Gain"),
        whose=blocks.LABELLED,
    )
    weights = classifier.weights_ if isinstance(classifier, Blend) else {}
    names = dict.fromkeys(name for candidates in weights.values() for name in candidates)
    rows = [{"Candidate": name} | {t: weights[t].get(name) for t in weights} for name in names]
    text = "The weight of each candidate in the stored model, chosen on validation folds."
    blend = blocks.section(
        "What the model is made of", text, blocks.table(rows), whose=blocks.LABELLED
    )
    sections = [blend, telling] if rows else [telling]
    metrics = {"blend_weights": weights, "feature_gains": ranks.rows()}
    return Result(notes=Notes(sections=sections, metrics=metrics))


def read_gains(metrics: dict[str, Any]) -> dict[str, float]:
    """The features' gains, as the report charts them. A model of format 1 kept none."""
    return dict(metrics.get("feature_gains", ()))


@cached_task(version=2)
def explain_cotraining(split: Split, held_out: list[HeldOut], model: AppsModel) -> Result:
    """Each view alone against the pair, the pair against co-training, and the views' agreement."""
    encoder, classifier = model.estimator.encoder_, model.estimator.classifier_
    networks: Any = (
        classifier.candidates_[NETWORKS] if isinstance(classifier, Blend) else classifier
    )
    rows, parts = read_held_out(held_out)
    labels, groups = split.labels()[rows], split.rows["_group"].to_numpy()[rows]
    after = parts[MODEL] if networks is classifier else parts.get(COTRAINED, parts[LABELS_ONLY])
    stages = {"Co-trained": after, BOTH_VIEWS: parts[LABELS_ONLY]}
    stages |= {name: parts[VIEWS[k]] for k, name in enumerate(VIEW_NAMES[encoder.views_.kind_])}
    results = {}
    for target in labels.codes:
        known, codes = labels.known(target)
        result = measure(codes, {n: one[target][known] for n, one in stages.items()}, groups[known])
        verdict = "too few labels to tell"
        if result.comparison:
            verdict = VERDICTS.get(result.find_standing(BOTH_VIEWS)[1], "no clear difference")
        losses = {name: result.value(LOG_LOSS, name) for name in result.comparison}
        results[target] = losses | {"Beat labels alone?": verdict}
    agreement = [
        {"target": target, "Round": step + 1, "Agreement": np.mean(shares[: step + 1][-10:])}
        for target, shares in networks.agreement_.items()
        for step in range(len(shares))
    ]
    title = "Agreement between the views in training, on unlabelled people, as a mean of ten rounds"
    section = blocks.section(
        "Did co-training help?",
        "Log loss of the networks after co-training, on both views, and on each alone. Lower is "
        "better. Where the model blends them with others, its own log loss above differs. "
        "No test person got a pseudo-label in their own fold, and their labels were not read. "
        + SHARED_STEPS[split.settings.method],
        blocks.table([{"Target": target} | result for target, result in results.items()]),
        charts.line_chart(title, agreement, "Round", "Agreement", "target"),
        whose=blocks.TESTED,
    )
    findings = []
    if missing := np.isnan(encoder.transform(split.rows).views).any(axis=1).sum():
        findings.append(
            f"{missing:,} people have no usage, so they are missing from the second view. The "
            "networks judge them by the first."
        )
    if not agreement:
        findings.append("Everyone with apps has a label, so there was nobody to co-train on.")
    metrics = {"cotraining": results, "agreement": networks.agreement_}
    return Result(notes=Notes(findings=findings, sections=[section], metrics=metrics))


@cached_task(version=4)
def plan_more_labels(split: Split, count: int) -> LabelPlan:
    """The curve of accuracy against labels, and the people whose labels would help most."""
    people, labels = split.rows, split.labels(with_copies=False)
    features = AppEncoder(dimensions=64).fit(people, split.catalog).transform(people)
    curve = trace_learning_curve(features, labels, split.folds(), split.settings.seed)
    chosen = people[choose_people_to_label(features, split.labels().is_labelled, count)]
    text = (
        "These are the results of a quick linear model, and not of the stored one, with a growing "
        "share of the labels. Where a line still moves at its right end, more labels will pay."
    )
    advice = (
        f"To improve the model, find out the truth for the {len(chosen):,} people in to_label.csv, "
        "and train again with that file, filled in, as [inputs.answers]. Under --reveal it has "
        "real ids. `label_priority` says whom to ask first."
    )
    lines = [
        charts.line_chart(
            f"{metric.capitalize()} against labels", curve, "labels", metric, "target"
        )
        for metric in ("accuracy", "log loss")
    ]
    sections = [blocks.section("Would more labels pay?", text, *lines, whose=blocks.TESTED)]
    ranked = chosen.lazy().select("person_id", label_priority=pl.int_range(1, pl.len() + 1))
    return LabelPlan(
        to_label=ranked.with_columns(pl.lit(None, pl.String).alias(name) for name in labels.codes),
        notes=Notes(
            advice=[advice] if len(chosen) else [],
            sections=sections,
            metrics={"learning_curve": curve},
        ),
    )
