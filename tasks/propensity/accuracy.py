"""The node that tests the model on people who played no part in any choice."""

from typing import Any

import numpy as np

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.baselines import BASELINES, Timed, run_baselines
from wayfolk.models.losses import log_losses
from wayfolk.models.outbound.comparisons import run_comparisons
from wayfolk.models.stacking import PAPER_LEARNERS
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.node import stored
from wayfolk.tasks.propensity import sections
from wayfolk.tasks.propensity.planning import Plan
from wayfolk.tasks.propensity.split import TEST, TRAINING, Examples
from wayfolk.tasks.report import blocks

NAMES = {"auto": "Wayfolk (auto)", "paper": "three-level stack (paper)"}


@stored
def evaluate(split: Stored, stack: Stored, job: OutboundJob, threshold: float | None) -> Parts:
    """The model beside its baselines, and for `paper` beside the 21 published comparisons."""
    training, test = Examples.read(split, TRAINING), Examples.read(split, TEST)
    scores, truth = stack.array(TEST), test.labels
    threshold = stack.value("threshold") if threshold is None else threshold
    rivals = {NAMES[job.method]: Timed(scores, stack.value("seconds"))}
    rivals |= run_baselines(training.features, training.labels, test.features, job.seed)
    if job.method == "paper":
        first = stack.frame("out_of_fold").select(PAPER_LEARNERS).to_numpy()
        rivals |= run_comparisons(
            stack.estimator("estimator"), training.features, training.labels, first, test.features
        )
    flagged = int((scores >= threshold).sum())
    metrics = {
        name: _list_metrics(truth, rival.probabilities, flagged, job.method)
        for name, rival in rivals.items()
    }
    comparison = evaluation.compare(metrics, len(truth), test.groups, job.seed)
    auc, lift = comparison[NAMES[job.method]]["AUC"], sections.measure_lift(truth, scores)
    later = " in a later period" if split.value("metrics")["split"]["by"] == "time" else ""
    seconds = {name: rival.seconds for name, rival in rivals.items()}
    return {
        "headline": (
            f"Contacting the tenth of people with the highest scores reaches {lift / 10:.0%} of "
            f"those with the outcome. On {len(truth):,} held-out rows{later}, the model's AUC is "
            f"{blocks.format_interval(auc)}. "
        )
        + evaluation.verdict(comparison, "AUC", list(rivals)[1:]),
        "figures": [
            blocks.figure("AUC", f"{auc['value']:.3f}", "0.5 is chance, 1 is perfect"),
            blocks.figure(
                "Best baseline",
                f"{max(comparison[name]['AUC']['value'] for name in BASELINES):.3f}",
                "default LightGBM or logistic regression",
            ),
            sections.lift_figure(lift),
            blocks.figure("Positives", f"{truth.mean():.1%}", "have the outcome"),
        ],
        "sections": [
            sections.compare_models(comparison, seconds),
            sections.show_ranking(
                truth, {name: rivals[name].probabilities for name in list(rivals)[:3]}
            ),
            sections.show_thresholds(truth, scores, threshold),
        ],
        "metrics": {
            "auc": auc["value"],
            "lift": lift,
            "threshold": threshold,
            "comparison": comparison,
            "cpu_seconds": seconds,
        },
    }


@stored
def explain_model(selection: Stored, model: Stored) -> Parts:
    """The report's account of the features."""
    plan, effects = Plan.read(model, "model/plan"), model.value("model/decision")["effects"]
    weights = model.estimator("model/estimator").weigh_learners()
    section = sections.show_features(selection, effects, plan.describe, weights)
    return {"sections": [section], "metrics": {"learners": weights} if weights else {}}


def _list_metrics(
    truth: np.ndarray, chances: np.ndarray, flagged: int, method: str
) -> dict[str, Any]:
    is_flagged = np.zeros(len(truth), bool)
    is_flagged[np.argsort(-chances, kind="stable")[:flagged]] = True
    metrics = {"AUC": evaluation.auc(truth, chances), "F1": evaluation.f1(truth, is_flagged)}
    if method == "paper":
        return metrics | {"F1 at 0.5": evaluation.f1(truth, chances > 0.5)}
    return metrics | {"Log loss": evaluation.mean(log_losses(truth, chances))}
