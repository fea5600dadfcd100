"""What the `cotraining` flow adds: whether co-training helped, and whether more labels would."""

from typing import Any

import numpy as np
import polars as pl

from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.cotraining import COTRAINED, LABELS_ONLY, VIEWS
from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.next_labels import choose_people_to_label, trace_learning_curve
from wayfolk.models.apps.views import VIEW_NAMES
from wayfolk.models.losses import log_losses
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.apps.training import Recipe, label_people, read_folds, read_held_out
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts

_SHARED_STEPS = {
    "auto": "Test people were left out of their fold altogether.",
    "paper": "The views' categories and ranges were learnt from everyone, without labels.",
}


@stored
def plan_more_labels(training: Stored, count: int, seed: int) -> Parts:
    """The curve of accuracy against labels, and the people whose labels would help most."""
    people, labels = training.frame("features"), label_people(training.frame("codes"), training)
    features = AppEncoder(dimensions=64).fit(people, training.frame("catalog")).transform(people)
    curve = trace_learning_curve(features, labels, read_folds(training), seed)
    chosen = people.select("person_id")[choose_people_to_label(features, labels.is_labelled, count)]
    text = (
        "Held-out results of the linear model with a growing share of the labels. Where a line "
        "still moves at its right end, more labels will pay. to_label.csv lists the "
        f"{len(chosen):,} people to ask first, as does label_priority in the scores."
    )
    lines = [
        charts.line_chart(
            f"{measure.capitalize()} against labels", curve, "labels", measure, "target"
        )
        for measure in ("accuracy", "log loss")
    ]
    return {
        "out/to_label.csv": chosen.with_columns(label_priority=pl.int_range(1, pl.len() + 1)),
        "metrics": {"learning_curve": curve},
        "sections": [blocks.section("Would more labels pay?", text, *lines)],
    }


@stored
def judge_cotraining(training: Stored, fits: list[Stored], recipe: Recipe) -> Parts:
    """Each view alone against the pair, the pair against co-training, and the views' agreement."""
    model = fits[0].estimator("model/estimator")
    networks = getattr(model.classifier_, "candidates_", {}).get("Networks", model.classifier_)
    rows, parts = read_held_out(fits)
    labels = label_people(training.frame("codes"), training)
    views = VIEW_NAMES[model.encoder_.views_.kind_]
    after = parts[MODEL] if recipe.method == "paper" else parts.get(COTRAINED, parts[LABELS_ONLY])
    stages = {"Co-trained": after, "Both, labels only": parts[LABELS_ONLY]}
    stages |= {name: parts[view] for name, view in zip(views[::-1], VIEWS[::-1], strict=True)}
    results = {
        target: _compare(stages, target, *labels[rows].known(target)) for target in labels.codes
    }
    agreement = [
        {"target": target, "Round": step + 1, "Agreement": np.mean(shares[: step + 1][-10:])}
        for target, shares in networks.agreement_.items()
        for step in range(len(shares))
    ]
    text = (
        "Held-out log loss of the networks on each view alone, on both, and after co-training. "
        "No test person got a pseudo-label in their own fold, and their labels were not read. "
        + _SHARED_STEPS[recipe.method]
    )
    shown = [
        blocks.table([{"Target": target} | result for target, result in results.items()]),
        charts.line_chart(
            "Agreement between the views, as a mean of ten rounds",
            agreement,
            "Round",
            "Agreement",
            "target",
        ),
    ]
    columns = model.encoder_.transform(training.frame("features")).views
    notes = {
        f"{(missing := np.isnan(columns).any(axis=1).sum()):,} people have no usage, so they are "
        "missing from the second view. The networks judge them by the first.": missing,
        "Everyone with apps has a label, so there was nobody to co-train on.": not agreement,
    }
    return {
        "metrics": {"cotraining": results, "agreement": networks.agreement_},
        "findings": [note for note, applies in notes.items() if applies],
        "sections": [blocks.section("Did co-training help?", text, *shown)],
    }


def _compare(
    stages: dict[str, dict[str, np.ndarray]], target: str, rows: np.ndarray, codes: np.ndarray
) -> dict[str, Any]:
    losses = {
        name: {"loss": evaluation.mean(log_losses(codes, prediction[target][rows]))}
        for name, prediction in stages.items()
    }
    comparison = evaluation.compare(losses, len(rows))
    _, standing = evaluation.find_standing(comparison, "loss", ["Both, labels only"], False)
    verdict = {"beats": "yes", "loses to": "no, it hurt"}.get(standing, "no clear difference")
    values = {name: result["loss"]["value"] for name, result in reversed(comparison.items())}
    return values | {"Beat labels alone?": verdict}
