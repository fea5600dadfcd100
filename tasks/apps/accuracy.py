"""How good the held-out probabilities are, beside those of the rivals."""

from typing import Any

import numpy as np

from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.methods import ABLATION, LOGISTIC, PRIOR
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.apps.training import Recipe, label_people, read_folds, read_held_out
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts

LOG_LOSS, ACCURACY, AUC = "Log loss", "Accuracy", "AUC"
LEAK_ACCURACY = 0.99


def measure(codes: np.ndarray, models: dict[str, np.ndarray], seed: int = 0) -> dict[str, Any]:
    """Log loss and accuracy with intervals; and AUC, recall and F1, averaged over the classes."""
    metrics, averages, everyone = {}, {}, np.ones(len(codes))
    for name, chances in models.items():
        best, seen = chances.argmax(axis=1), np.unique(codes)
        metrics[name] = {
            LOG_LOSS: evaluation.mean(log_losses(codes, chances)),
            ACCURACY: evaluation.mean(best == codes),
        }
        aucs = [evaluation.auc(codes == code, chances[:, code]) for code in seen]
        f1s = [evaluation.f1(codes == code, best == code) for code in seen]
        if chances.shape[1] == 2:
            metrics[name][AUC] = aucs[-1]
        averages[name] = {
            AUC: evaluation.average(aucs)(everyone),
            "Recall": float(np.mean([(best[codes == code] == code).mean() for code in seen])),
            "F1": evaluation.average(f1s)(everyone),
        }
    comparison = evaluation.compare(metrics, len(codes), seed=seed)
    return {"people": len(codes), "comparison": comparison, "class_averages": averages}


def tabulate_models(measured: dict[str, Any], names: list[str], title: str) -> blocks.Block | None:
    """The named models' metrics."""
    comparison = {name: measured["comparison"][name] for name in names}
    more = {
        metric: {name: measured["class_averages"][name][metric] for name in names}
        for metric in (AUC, "Recall", "F1")
        if metric not in comparison[names[0]]
    }
    return blocks.comparison_table(comparison, title, more)


def count_confusion(
    codes: np.ndarray, chances: np.ndarray, classes: list[str]
) -> list[dict[str, Any]]:
    """People by true and predicted class. Small groups are left out."""
    cells = np.zeros((len(classes), len(classes)), dtype=np.int64)
    np.add.at(cells, (codes, chances.argmax(axis=1)), 1)
    return [
        {
            "True": classes[true],
            "Predicted": classes[predicted],
            "People": int(cells[true, predicted]),
        }
        for true, predicted in np.argwhere(cells >= MIN_GROUP)
    ]


@stored
def evaluate(training: Stored, fits: list[Stored], recipe: Recipe) -> Parts:
    """Set the model beside its parts and its rivals, on people whom none of them saw."""
    rows, parts = read_held_out(fits)
    labels = label_people(training.frame("codes"), training).with_joint()[rows]
    ours = f"Wayfolk ({recipe.method})"
    parts = {ours: parts.pop(MODEL)} | parts
    measured, sections = {}, []
    for target, classes in labels.classes.items():
        known, codes = labels.known(target)
        if len(codes) < 2 * MIN_GROUP:
            continue
        models = {name: part[target][known] for name, part in parts.items() if target in part}
        measured[target] = measure(codes, models, recipe.seed)
        sections.append(_show(target, measured[target], codes, models[ours], classes))
    targets = {name: measured[name] for name in recipe.targets}
    how = (
        f"Each of {len(rows):,} labelled people was predicted by a model that never saw their "
        f"label, in {len(read_folds(training))} folds. Log loss measures the probabilities: lower "
        "is better, and the prior is what guessing by the classes' sizes gives. AUC, recall and F1 "
        "are means over the classes. Brackets hold 95% intervals."
    )
    summary = blocks.table([_summarise(name, result) for name, result in measured.items()])
    return {
        "headline": _judge(targets),
        "figures": [_figure(name, result) for name, result in list(targets.items())[:4]],
        "alerts": [alert for name, result in targets.items() for alert in _warn(name, result)],
        "metrics": {"targets": measured},
        "sections": [blocks.section("How good the model is", how, summary), *sections],
    }


def _values(result: dict[str, Any], metric: str) -> tuple[float, float]:
    """The model's value and the prior's."""
    comparison = result["comparison"]
    return next(iter(comparison.values()))[metric]["value"], comparison[PRIOR][metric]["value"]


def _judge(results: dict[str, dict[str, Any]]) -> str:
    """Every target's accuracy, and its log loss against the better of the two baselines."""
    standings: dict[str, list[str]] = {}
    for target, result in results.items():
        standings.setdefault(_find_standing(result)[1], []).append(target)
    clauses = [
        f"{standing} the best simple baseline on {' and '.join(targets)}"
        for standing, targets in standings.items()
    ]
    right = [f"{name} {_values(result, ACCURACY)[0]:.0%}" for name, result in results.items()]
    return (
        f"On people whose labels it never saw, the model is right about {', '.join(right)} of the "
        f"time. By log loss, it {'. It '.join(clauses)}."
    )


def _find_standing(result: dict[str, Any]) -> tuple[str, str]:
    return evaluation.find_standing(result["comparison"], LOG_LOSS, [PRIOR, LOGISTIC], False)


def _figure(target: str, result: dict[str, Any]) -> blocks.Block:
    ours, prior = _values(result, ACCURACY)
    return blocks.figure(
        f"Right about {target}", f"{ours:.0%}", f"always guessing the commonest: {prior:.0%}"
    )


def _summarise(target: str, result: dict[str, Any]) -> dict[str, Any]:
    (loss, _), (right, prior_right) = _values(result, LOG_LOSS), _values(result, ACCURACY)
    return {
        "Target": target,
        "Labelled people": result["people"],
        LOG_LOSS: loss,
        "Best baseline's log loss": result["comparison"][_find_standing(result)[0]][LOG_LOSS][
            "value"
        ],
        ACCURACY: right,
        "Prior's accuracy": prior_right,
    }


def _warn(target: str, result: dict[str, Any]) -> list[str]:
    right, prior = _values(result, ACCURACY)
    if 1 - right < (1 - LEAK_ACCURACY) * 2 * (1 - prior):
        return [
            f"{target} is predicted almost perfectly. A column of `people` may give it away: see "
            "the most telling features, and name that column in `ignore`."
        ]
    if result["comparison"][PRIOR][LOG_LOSS]["gap_high"] >= 0:
        return [
            f"For {target}, the model is not clearly better than guessing by the classes' sizes."
        ]
    return []


def _show(
    target: str, result: dict[str, Any], codes: np.ndarray, chances: np.ndarray, classes: list[str]
) -> blocks.Section:
    names = list(result["comparison"])
    ablated = [name for name in names if name.startswith(ABLATION)]
    rivals = [name for name in names if name not in ablated]
    confusion = count_confusion(codes, chances, classes)
    return blocks.section(
        f"Predicting {target}",
        f"The grid counts people by true and predicted {target}, and leaves cells of under "
        f"{MIN_GROUP} blank. Where the line follows the dashes, stated chances come true.",
        tabulate_models(result, rivals, "Against other models"),
        tabulate_models(result, names[:1] + ablated, "Leaving features out") if ablated else None,
        charts.confusion_chart(confusion, classes),
        charts.calibration_chart(chances.max(axis=1), chances.argmax(axis=1) == codes),
    )
