"""The sections of the outbound report."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Stored
from wayfolk.tasks.report import blocks, charts

CONTACTED, FOUND = "Share of people contacted", "Share of positives found"
SHOWN_FEATURES = 15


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


def lift_figure(lift: float) -> blocks.Block:
    return blocks.figure(
        "Lift of the top tenth", f"{lift:.1f}×", f"it holds {lift / 10:.0%} of the positives"
    )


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
    for name, chances in scores.items():
        cuts = trace_cuts(truth, chances).filter(pl.col("People") >= min(MIN_GROUP, len(truth)))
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


def show_features(
    selection: Stored,
    effects: list[list[Any]],
    describe: Callable[[str], str],
    weights: dict[str, float],
) -> blocks.Section:
    """What the model leans on, the mRMR order, and AUC against the number of features."""
    moved = [
        {"name": describe(name), "Mean effect on the log odds": effect} for name, effect in effects
    ]
    ranking = selection.value("ranking")[:SHOWN_FEATURES]
    has_words = any(describe(row["name"]) != row["name"] for row in ranking)
    order = [
        {"Pick": pick, "Feature": row["name"]}
        | ({"Meaning": describe(row["name"])} if has_words else {})
        | {"mRMR score": row["score"], "AUC alone": row["auc"]}
        for pick, row in enumerate(ranking, 1)
    ]
    learners = [{"Learner": name, "Weight": weight} for name, weight in weights.items()]
    return blocks.section(
        "What the model uses",
        f"The model keeps {selection.value('keep')} features. mRMR orders them by what each tells "
        "of the label and does not share with those before it. The curve is a small model's, "
        "cross-validated on training rows. An effect is not a cause.",
        charts.bar_chart(
            "Strongest features", moved[:SHOWN_FEATURES], "name", "Mean effect on the log odds"
        ),
        charts.line_chart(
            "AUC against number of features", selection.value("curve"), "Features", "AUC"
        ),
        blocks.table(order, "The mRMR order"),
        blocks.table(learners, "The learners in the blend"),
    )
