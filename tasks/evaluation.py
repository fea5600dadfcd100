"""The nodes that judge how well scores rank a yes-or-no outcome, and say what a stack uses."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from wayfolk.models.baselines import Timed, run_baselines
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks import metrics
from wayfolk.tasks.backtest import Outcomes
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result
from wayfolk.tasks.selection import Selection
from wayfolk.tasks.splitting import TEST, TRAINING, Split
from wayfolk.tasks.stacking import LIBRARIES, FittedStack, StackModel

MIN_CLASS = 10  # people with the outcome, and without; with fewer, an interval means nothing
SHOWN_FEATURES = 15

Baselines = Callable[[Split, FittedStack], dict[str, Timed]]  # by name, on the test rows
CONTACTED, FOUND = "Share of people contacted", "Share of positives found"


@cached_task(version=1, libraries=LIBRARIES)
def evaluate_stack(
    split: Split,
    fitted: FittedStack,
    threshold: float | None = None,
    baselines: Sequence[Baselines] = (),
) -> Result:
    """The stack beside plain LightGBM, logistic regression and any further `baselines`."""
    training, test, stack = split.examples(TRAINING), split.examples(TEST), fitted.estimator
    scores, truth = fitted.held_out.filter(_side=TEST)["score"].to_numpy(), test.labels
    threshold = fitted.threshold if threshold is None else threshold
    if doubt := _admit_too_few(truth, test.groups, "held-out"):
        return Result(notes=doubt + Notes(metrics={"threshold": threshold}))
    ours = "Wayfolk (auto)" if stack.is_bagged else "three-level stack (paper)"
    models = {ours: Timed(scores, fitted.seconds)}
    models |= run_baselines(training.features, training.labels, test.features, stack.seed)
    for run in baselines:
        models |= run(split, fitted)
    flagged = int((scores >= threshold).sum())
    measured = {
        name: _list_metrics(truth, model.probabilities, flagged, not stack.is_bagged)
        for name, model in models.items()
    }
    comparison = metrics.compare(measured, len(truth), test.groups, stack.seed)
    later = " in a later period" if split.by == "time" else ""
    notes = _describe_ranking(comparison, truth, scores, f"On {len(truth):,} held-out rows{later}")
    best, name = max((comparison[name]["AUC"]["value"], name) for name in list(models)[1:])
    seconds = {name: model.seconds for name, model in models.items()}
    more = Notes(
        metrics.verdict(comparison, "AUC", list(models)[1:]) if _has_skill(comparison) else "",
        figures=[
            blocks.figure("Best baseline", f"{best:.3f}", name),
            blocks.figure("Positives", f"{truth.mean():.1%}", "have the outcome"),
        ],
        sections=[
            compare_models(comparison, seconds),
            show_ranking(truth, {n: models[n].probabilities for n in list(models)[:3]}),
            show_thresholds(truth, scores, threshold),
        ],
        metrics={"threshold": threshold, "cpu_seconds": seconds},
    )
    return Result(notes=notes + more)


@cached_task(version=1)
def judge_scores(outcomes: Outcomes, as_of: date) -> Result:
    """How well a past run's `score` and `predicted` did, on outcomes that are "true" or "false"."""
    rows = outcomes.rows
    truth, scores = (rows["_label"] == "true").to_numpy(), rows["score"].to_numpy()
    counted = Notes(metrics={"people": len(rows)})
    if doubt := _admit_too_few(truth, np.arange(len(rows)), "scored"):
        return Result(notes=doubt + counted)
    predicted = rows["predicted"].to_numpy().astype(bool)
    measured = {"AUC": metrics.auc(truth, scores), "F1": metrics.f1(truth, predicted)}
    comparison = metrics.compare({"scores": measured}, len(rows))
    whose = f"Against the outcomes of {len(rows):,} people who were scored as of {as_of}"
    sections = [
        show_ranking(truth, {"scores": scores}),
        show_thresholds(truth, scores, float(np.min(scores[predicted], initial=1))),
    ]
    notes = _describe_ranking(comparison, truth, scores, whose)
    return Result(notes=notes + counted + Notes(sections=sections))


@cached_task(version=1)
def explain_stack(
    selection: Selection, model: StackModel, descriptions: dict[str, str] | None = None
) -> Result:
    """What the model leans on, the mRMR order, and AUC against the number of features."""
    words, weights = descriptions or {}, model.estimator.weigh_learners()
    effect, picks = "Mean effect on the log odds", selection.ranking[:SHOWN_FEATURES]
    moved = [{"name": words.get(name, name), effect: size} for name, size in model.effects.items()]
    has_words = any(pick.name in words for pick in picks)
    order = [
        {"Pick": number, "Feature": pick.name}
        | ({"Meaning": words.get(pick.name, pick.name)} if has_words else {})
        | {"mRMR score": pick.score, "AUC alone": pick.auc}
        for number, pick in enumerate(picks, 1)
    ]
    curve = [{"Features": count, "AUC": auc} for count, auc in selection.curve.items()]
    section = blocks.section(
        "What the model uses",
        f"The model keeps {selection.keep} features. mRMR orders them by what each tells of the "
        "label and does not share with those before it. The curve is a small model's, "
        "cross-validated on training rows. An effect is not a cause.",
        charts.bar_chart("Strongest features", moved[:SHOWN_FEATURES], "name", effect),
        charts.line_chart("AUC against number of features", curve, "Features", "AUC"),
        blocks.table(order, "The mRMR order"),
        blocks.table(
            [{"Learner": n, "Weight": w} for n, w in weights.items()], "The learners in the blend"
        ),
    )
    return Result(notes=Notes(sections=[section], metrics={"learners": weights} if weights else {}))


def _admit_too_few(truth: np.ndarray, groups: np.ndarray, who: str) -> Notes | None:
    positives, negatives = (len(np.unique(groups[truth == kind])) for kind in (1, 0))
    if min(positives, negatives) >= MIN_CLASS:
        return None
    headline = (
        f"There are too few {'positives' if positives < negatives else 'negatives'} to tell how "
        f"good the model is: {positives:,} of the {who} people had the outcome and {negatives:,} "
        f"did not, and a test needs {MIN_CLASS} of each. Add labelled people before you rely on it."
    )
    return Notes(headline, metrics={"auc": None, "lift": None, "comparison": {}})


def _has_skill(comparison: dict[str, Any]) -> bool:
    return next(iter(comparison.values()))["AUC"]["low"] > 0.5


def _describe_ranking(
    comparison: dict[str, Any], truth: np.ndarray, scores: np.ndarray, whose: str
) -> Notes:
    auc, lift = next(iter(comparison.values()))["AUC"], measure_lift(truth, scores)
    claim, figures = "The scores are not clearly better than picking people at random.", []
    if _has_skill(comparison):
        claim = (
            f"Contacting the tenth of people with the highest scores reaches {lift / 10:.0%} of "
            "those with the outcome."
        )
        note = f"it holds {lift / 10:.0%} of the positives"
        figures = [blocks.figure("Lift of the top tenth", f"{lift:.1f}×", note)]
    return Notes(
        f"{claim} {whose}, the model's AUC is {blocks.format_interval(auc)}.",
        [blocks.figure("AUC", f"{auc['value']:.3f}", "0.5 is chance, 1 is perfect"), *figures],
        metrics={"auc": auc["value"], "lift": lift, "comparison": comparison},
    )


def _list_metrics(
    truth: np.ndarray, scores: np.ndarray, flagged: int, is_paper: bool
) -> dict[str, metrics.Metric]:
    is_flagged = np.zeros(len(truth), bool)
    is_flagged[np.argsort(-scores, kind="stable")[:flagged]] = True
    measured = {"AUC": metrics.auc(truth, scores), "F1": metrics.f1(truth, is_flagged)}
    if is_paper:
        return measured | {"F1 at 0.5": metrics.f1(truth, scores > 0.5)}
    return measured | {"Log loss": metrics.mean(log_losses(truth, scores))}


def trace_cuts(truth: np.ndarray, scores: np.ndarray) -> pl.DataFrame:
    """What flagging everyone from each distinct score upwards would give, highest score first."""
    rows = pl.DataFrame({"Threshold": scores, "hits": truth.astype(np.int64)})
    cuts = rows.group_by("Threshold").agg(pl.sum("hits"), People=pl.len())
    cuts = cuts.sort("Threshold", descending=True).with_columns(pl.col("hits", "People").cum_sum())
    hits, people, positives = pl.col("hits"), pl.col("People"), int(truth.sum())
    return cuts.with_columns(
        (people / len(truth)).alias(CONTACTED),
        (hits / positives).alias(FOUND),
        ((people - hits) / (len(truth) - positives)).alias("Share of negatives flagged"),
        Precision=hits / people,
        F1=2 * hits / (people + positives),
        Lift=hits / people / truth.mean(),
    ).drop("hits")


def measure_lift(truth: np.ndarray, scores: np.ndarray, share: float = 0.1) -> float:
    """How many times as often the highest-scored share is positive as everyone is."""
    cuts = trace_cuts(truth, scores)
    return float(np.interp(share, [0, *cuts[CONTACTED]], [0, *cuts[FOUND]]) / share)


def compare_models(comparison: dict[str, Any], seconds: dict[str, float]) -> blocks.Section:
    times = {"CPU seconds": {name: f"{value:.1f}" for name, value in seconds.items()}}
    return blocks.section(
        "Against the baselines",
        "AUC is the chance that a positive is scored above a negative. For F1, every model flags "
        "as many people as ours does. Brackets are 95% intervals. No choice was made on these "
        "rows.",
        charts.interval_chart("AUC on held-out people", comparison, "AUC"),
        blocks.comparison_table(comparison, more=times),
    )


def show_ranking(truth: np.ndarray, scores: dict[str, np.ndarray]) -> blocks.Section:
    """Gains, lift, ROC and precision-recall curves, for each model."""
    lines = []
    for name, values in scores.items():
        cuts = trace_cuts(truth, values).filter(pl.col("People") >= min(MIN_GROUP, len(truth)))
        steps = np.unique(np.searchsorted(cuts["People"], np.arange(1, 101) * len(truth) // 100))
        lines += [
            cuts.head(1).select(pl.all() * 0).with_columns(model=pl.lit(name)),
            cuts[steps].with_columns(model=pl.lit(name)),
        ]
    curves = pl.concat(lines, how="vertical_relaxed")
    begun = curves.filter(pl.col("People") > 0)
    return blocks.section(
        "What a campaign would reach",
        "People are contacted from the highest score down. The dashed line is a choice at random.",
        charts.line_chart("Gains", curves, CONTACTED, FOUND, "model", diagonal=True),
        charts.line_chart("Lift", begun, CONTACTED, "Lift", "model"),
        charts.line_chart("ROC", curves, "Share of negatives flagged", FOUND, "model", True),
        charts.line_chart("Precision and recall", begun, FOUND, "Precision", "model"),
    )


def show_thresholds(truth: np.ndarray, scores: np.ndarray, threshold: float) -> blocks.Section:
    """The threshold table, with the threshold in use marked, and calibration."""
    cuts = trace_cuts(truth, scores).drop("Share of negatives flagged")
    shares = np.searchsorted(cuts[CONTACTED].to_numpy(), [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5])
    chosen = int((cuts["Threshold"] >= threshold).sum()) - 1
    rows = [
        row for row in sorted({*shares.tolist(), chosen} - {-1}) if cuts["People"][row] >= MIN_GROUP
    ]
    percent = (pl.col(CONTACTED, FOUND, "Precision") * 100).round(1).cast(pl.String) + "%"
    shown = cuts[rows].with_columns(percent).rename({"Precision": "Positives among the contacted"})
    return blocks.section(
        "Choosing a threshold",
        f"Scores from {threshold:.3f} up are marked as predicted; `threshold` in the job changes "
        "that. Where the calibration line follows the dashes, a score can be read as a "
        "probability.",
        blocks.table(shown, "Thresholds", rows.index(chosen) if chosen in rows else None),
        charts.calibration_chart(scores, truth),
    )
