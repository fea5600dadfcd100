"""The nodes that judge how well scores rank a yes-or-no outcome, and say what a stack uses."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from wayfolk.models.baselines import Timed, run_baselines
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.artifacts import Artifact
from wayfolk.tasks import metrics
from wayfolk.tasks.backtest import Outcomes
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result, Verdict
from wayfolk.tasks.selection import Selection
from wayfolk.tasks.splitting import TEST, TRAINING, Split
from wayfolk.tasks.stacking import LIBRARIES, FittedStack, StackModel

MIN_CLASS = 10  # people with the outcome, and without; with fewer, an interval means nothing
SHOWN_FEATURES = 15
SHOWN_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # of the people, from the highest score down
MAX_BIAS = 0.2  # of the people with the outcome, by which the scores' sum may miss their number

Baselines = Callable[[Split, FittedStack], dict[str, Timed]]  # by name, on the test rows
CONTACTED, FOUND = "Share of people contacted", "Share of positives found"
_AUC = (
    "AUC is the chance that a positive, a person with the outcome, is scored above one without: "
    "0.5 is chance, and 1 is perfect."
)


class PlainModels(Artifact):
    probabilities: pl.DataFrame  # each model's, for the test rows
    seconds: dict[str, float]

    def list_timed(self) -> dict[str, Timed]:
        return {
            one.name: Timed(one.to_numpy(), self.seconds[one.name]) for one in self.probabilities
        }


@cached_task(version=1, libraries=LIBRARIES)
def fit_plain_models(split: Split, seed: int) -> PlainModels:
    """Plain LightGBM and logistic regression. They need no stack, so they can run beside it."""
    training, test = split.examples(TRAINING), split.examples(TEST)
    models = {}
    if len(test.labels):
        models = run_baselines(training.features, training.labels, test.features, seed)
    return PlainModels(
        probabilities=pl.DataFrame({name: one.probabilities for name, one in models.items()}),
        seconds={name: one.seconds for name, one in models.items()},
    )


@cached_task(version=3, libraries=LIBRARIES)
def evaluate_stack(
    split: Split,
    fitted: FittedStack,
    threshold: float | None = None,
    baselines: Sequence[Baselines] = (),
    plain: PlainModels | None = None,
) -> Verdict:
    """The stack beside the `plain` models, fitted here unless given, and any other `baselines`."""
    test, stack = split.examples(TEST), fitted.estimator
    scores, truth = fitted.held_out.filter(_side=TEST)["score"].to_numpy(), test.labels
    threshold = fitted.threshold if threshold is None else threshold
    if doubt := _admit_too_few(truth, test.groups, "tested"):
        return Verdict(notes=doubt + Notes(metrics={"threshold": threshold}))
    ours = "Wayfolk (auto)" if stack.is_bagged else "three-level stack (paper)"
    models = {ours: Timed(scores, fitted.seconds)}
    models |= (plain or fit_plain_models(split, stack.seed)).list_timed()
    for run in baselines:
        models |= run(split, fitted)
    flagged = int((scores >= threshold).sum())
    measured = {
        name: _list_metrics(truth, model.probabilities, flagged, not stack.is_bagged)
        for name, model in models.items()
    }
    comparison = metrics.compare(measured, len(truth), test.groups, stack.seed)
    people = split.rows.filter(_side=TEST).select(pl.n_unique("person_id")).collect().item()
    cases = f"{len(truth):,} cases of " if people < len(truth) else ""
    later = ", in a later period than it learnt from" if split.by == "time" else ""
    notes = _describe_ranking(comparison, truth, scores, blocks.TESTED)
    if has_skill(comparison):
        best, standing = metrics.find_standing(comparison, "AUC", list(models)[1:])
        notes += Notes(f"The model {standing} the best of {len(models) - 1} simpler ones ({best}).")
    seconds = {name: model.seconds for name, model in models.items()}
    shown = {name: models[name].probabilities for name in list(models)[:3]}
    more = Notes(
        f"Training tested it on {cases}{people:,} people{later}.",
        doubts=_doubt_chances(truth, scores, "In the test") if has_skill(comparison) else [],
        sections=[
            compare_models(comparison, seconds),
            show_ranking(truth, shown, blocks.TESTED),
            show_thresholds(truth, scores, threshold, blocks.TESTED),
        ],
        metrics={"threshold": threshold, "cpu_seconds": seconds},
    )
    return Verdict(notes=notes + more)


@cached_task(version=2)
def judge_scores(outcomes: Outcomes, as_of: date) -> Result:
    """How well a past run's `score` and `predicted` did, on outcomes that are "true" or "false"."""
    rows = outcomes.rows
    truth, scores = (rows["_label"] == "true").to_numpy(), rows["score"].to_numpy()
    subject = f"The scores of {as_of} are set against what happened to {len(rows):,} people."
    counted = Notes(subject=subject, metrics={"people": len(rows)})
    if doubt := _admit_too_few(truth, np.arange(len(rows)), "scored"):
        advice = "Evaluate again when more outcomes are known."
        return Result(notes=doubt + counted + Notes(advice=[advice]))
    predicted = rows["predicted"].to_numpy().astype(bool)
    measured = {"AUC": metrics.auc(truth, scores), "F1": metrics.f1(truth, predicted)}
    comparison, whose = metrics.compare({"scores": measured}, len(rows)), blocks.FOLLOWED_UP
    notes = _describe_ranking(comparison, truth, scores, whose)
    if (marked := int(predicted.sum())) >= MIN_GROUP:
        note = f"{truth[predicted].mean():.0%} of them had the outcome"
        notes += Notes(
            figures=blocks.figures(whose, blocks.figure("Marked by that run", f"{marked:,}", note))
        )
    advice = "Stop choosing people by this model. Train it again, on newer or richer data."
    doubts = ["If people were contacted because of their scores, that may have changed outcomes."]
    if has_skill(comparison):
        advice = "Keep choosing people from the highest score down."
        doubts += _doubt_chances(truth, scores, "Here")
    sections = [
        blocks.section(
            "How good the scores were",
            f"{_AUC} F1 judges who was marked. Brackets are 95% intervals.",
            blocks.comparison_table(comparison),
            whose=whose,
        ),
        show_ranking(truth, {"scores": scores}, whose),
        show_thresholds(truth, scores, float(np.min(scores[predicted], initial=np.inf)), whose),
    ]
    return Result(notes=notes + counted + Notes(advice=[advice], doubts=doubts, sections=sections))


@cached_task(version=2)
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
        "cross-validated on training rows, so its AUC is not the test's. An effect is not a cause.",
        charts.bar_chart("Strongest features", moved[:SHOWN_FEATURES], "name", effect),
        charts.line_chart("AUC against number of features", curve, "Features", "AUC"),
        blocks.table(order, "The mRMR order"),
        blocks.table(
            [{"Learner": n, "Weight": w} for n, w in weights.items()], "The learners in the blend"
        ),
        whose=blocks.LABELLED,
    )
    return Result(notes=Notes(sections=[section], metrics={"learners": weights} if weights else {}))


def _admit_too_few(truth: np.ndarray, groups: np.ndarray, who: str) -> Notes | None:
    positives, negatives = (len(np.unique(groups[truth == kind])) for kind in (1, 0))
    if min(positives, negatives) >= MIN_CLASS:
        return None
    headline = (
        f"There are too few {'positives' if positives < negatives else 'negatives'} to tell how "
        f"good the model is: {positives:,} of the {who} people had the outcome and {negatives:,} "
        f"did not, and a test needs {MIN_CLASS} of each."
    )
    return Notes(headline, metrics={"auc": None, "lift": None, "comparison": {}})


def has_skill(comparison: dict[str, Any]) -> bool:
    """Whether the first model ranks clearly better than chance."""
    return next(iter(comparison.values()))["AUC"]["low"] > 0.5


def _describe_ranking(
    comparison: dict[str, Any], truth: np.ndarray, scores: np.ndarray, whose: str
) -> Notes:
    lift, usual = measure_lift(truth, scores), float(truth.mean())
    claim = "The scores are not clearly better than picking people at random."
    figures = [blocks.figure("Of everyone", blocks.format_share(usual), "had the outcome")]
    if has_skill(comparison):
        top = blocks.format_share(lift * usual)
        claim = (
            f"The scores beat picking people at random: of the tenth with the highest "
            f"scores, {top} had the outcome, against {blocks.format_share(usual)} of everyone."
        )
        figures += [
            blocks.figure("Of the top tenth", top, f"had the outcome: {lift:.1f} times as many"),
            blocks.figure("The top tenth held", f"{lift / 10:.0%}", "of all who had the outcome"),
        ]
    auc = next(iter(comparison.values()))["AUC"]["value"]
    measured = {"auc": auc, "lift": lift, "comparison": comparison}
    return Notes(claim, blocks.figures(whose, *figures), metrics=measured)


def _doubt_chances(truth: np.ndarray, scores: np.ndarray, where: str) -> list[str]:
    """Say so if the scores' sum misses the number with the outcome, by more than luck would."""
    is_top = scores >= np.quantile(scores, 0.9)
    for who, chosen in (("the top tenth", is_top), ("everyone", np.ones_like(is_top))):
        chances, happened = scores[chosen], truth[chosen]
        luck = 2.5 * np.sqrt(np.sum(chances * (1 - chances)))
        if abs(chances.sum() - happened.sum()) > max(luck, MAX_BIAS * happened.sum()):
            foretold, found = (blocks.format_share(one.mean()) for one in (chances, happened))
            return [
                f"{where}, the scores foretold the outcome for {foretold} of {who}, and {found} "
                "had it. Trust their order more than the numbers that they lead you to expect."
            ]
    return []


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
        f"{_AUC} It decides which model beats which. For F1, every model flags as many people as "
        "ours does. Brackets are 95% intervals. No choice was made on these rows.",
        charts.interval_chart("How well each model ranks", comparison, "AUC"),
        blocks.comparison_table(comparison, more=times),
        whose=blocks.TESTED,
    )


def show_ranking(truth: np.ndarray, scores: dict[str, np.ndarray], whose: str) -> blocks.Section:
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
        "How well people are ranked",
        "People are contacted from the highest score down. The dashed line is a choice at random.",
        charts.line_chart("Gains", curves, CONTACTED, FOUND, "model", diagonal=True),
        charts.line_chart("Lift", begun, CONTACTED, "Lift", "model"),
        charts.line_chart("ROC", curves, "Share of negatives flagged", FOUND, "model", True),
        charts.line_chart("Precision and recall", begun, FOUND, "Precision", "model"),
        whose=whose,
    )


def show_thresholds(
    truth: np.ndarray, scores: np.ndarray, threshold: float, whose: str
) -> blocks.Section:
    """The threshold table, with the threshold in use marked, and calibration.

    It gives shares and no counts, which would be taken for those of the scores file.
    """
    cuts = trace_cuts(truth, scores)
    shares = np.searchsorted(cuts[CONTACTED].to_numpy(), SHOWN_SHARES)
    chosen = int((cuts["Threshold"] >= threshold).sum()) - 1
    rows = [
        row for row in sorted({*shares.tolist(), chosen} - {-1}) if cuts["People"][row] >= MIN_GROUP
    ]
    lowest = pl.when(pl.row_index() == chosen).then(threshold).otherwise("Threshold")
    percent = (pl.col(CONTACTED, FOUND, "Precision") * 100).round(1).cast(pl.String) + "%"
    shown = cuts.select(lowest.alias("Scores from"), percent)[rows]
    shown = shown.rename({"Precision": "Positives among the contacted"})
    marked = rows.index(chosen) if chosen in rows else None
    return blocks.section(
        "What each threshold gave",
        ("" if marked is None else "The highlighted row is where `predicted` turns to 1. ")
        + "Where the calibration line follows the dashes, a score can be read as a probability.",
        blocks.table(shown, marked=marked),
        charts.calibration_chart(scores, truth),
        whose=whose,
    )
