"""The node that says how good the model is, beside its baselines."""

from typing import Any

import polars as pl

from wayfolk.models.families import choice
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.ties.training import EVERY_TIE, FOLDS, OURS

_BASELINES = (choice.SURNAME, choice.RULES, choice.LOGISTIC, choice.TREES, EVERY_TIE)


@stored
def evaluate(examined: list[Stored], labelled: Stored, model: Stored, seed: int) -> Parts:
    """Join the test folds, with intervals from resampling whole groups of people."""
    if not examined:
        return _admit_no_test(labelled.value("shortage"))
    folds = [one.frame("counts") for one in examined]
    in_all = [name for name in folds[0].columns if all(name in fold for fold in folds)]
    counts = pl.concat(fold.select(in_all) for fold in folds)
    ties, families = (compare_counts(counts, level, seed) for level in ("ties", "families"))
    people = sum(one.value("people") for one in examined)
    tie_f1, pair_f1 = ties[OURS]["F1"], families[OURS]["Pair F1"]
    exact = families[OURS]["Exact matches"]
    return {
        "headline": f"Among {people:,} held-out people, {exact['value']:.0%} of families were "
        f"found with nobody missing or added. The model's pair F1 is {pair_f1['value']:.3f}, "
        "where 1 is perfect. "
        + evaluation.verdict(families, "Pair F1", [b for b in _BASELINES if b in families]),
        "figures": [
            blocks.interval_figure("Families found exactly", exact, "{:.0%}"),
            blocks.interval_figure("Family pair F1", pair_f1),
            blocks.interval_figure("F1 on travel companions", tie_f1),
        ],
        "metrics": {
            "evaluated": True,
            "comparison": families,
            "tie_comparison": ties,
            "test": {"people": people, "folds": len(examined), "of_folds": FOLDS},
        },
        "sections": [
            _describe_families(families, model),
            _describe_ties(ties, model.value("model/about")["name"], len(examined)),
        ],
    }


def compare_counts(counts: pl.DataFrame, level: str, seed: int) -> dict[str, Any]:
    """Compare the models in columns named `level/model/measure`, with a row for each group."""
    models: dict[str, dict[str, evaluation.Metric]] = {}
    for column in counts.select(pl.selectors.starts_with(f"{level}/")).iter_columns():
        _, model, measure = column.name.split("/")
        models.setdefault(model, {})[measure] = evaluation.ratio(*column.to_numpy().T)
    for measures in models.values():
        if "B-cubed precision" in measures:
            halves = measures.pop("B-cubed precision"), measures.pop("B-cubed recall")
            measures["B-cubed F1"] = _harmonic_mean(*halves)
    return evaluation.compare(models, len(counts), seed=seed)


def _harmonic_mean(one: evaluation.Metric, two: evaluation.Metric) -> evaluation.Metric:
    return lambda weights: 2 / (1 / one(weights) + 1 / two(weights))


def _admit_no_test(shortage: str) -> Parts:
    return {
        "headline": "Not evaluated: these families come from weak rules, such as a shared surname "
        "and repeated weekend trips, and nobody knows how many are right.",
        "alerts": [
            f"{shortage}, so no model was learnt. to_label.csv lists the ties most worth "
            "labelling. Run with --reveal, find them by `label_rank` in ties.parquet, fill in "
            "`label`, and give those rows as [inputs.labels]."
        ],
        "metrics": {"evaluated": False},
    }


def _describe_families(families: dict[str, Any], model: Stored) -> blocks.Section:
    about = model.value("model/about")
    sweep = [
        {"Threshold": row["threshold"], "Pair F1": row["pair_f1"], "Grouping": row["grouping"]}
        for row in model.value("metrics")["validation"]["sweep"]
    ]
    text = (
        "Pair F1 judges every pair of labelled people: are they put in one family or not? B-cubed "
        "judges each person's family, and an exact match is a family of two or more with nobody "
        f"missing or added. The model cuts ties under {about['threshold']} and groups by "
        f"{about['grouping']}, as chosen on validation families."
    )
    title = "Pair F1 against threshold, on validation families"
    return blocks.section(
        "How well families are found",
        text,
        blocks.comparison_table(families),
        charts.interval_chart("Pair F1 on held-out families", families, "Pair F1"),
        charts.line_chart(title, sweep, "Threshold", "Pair F1", "Grouping"),
    )


def _describe_ties(ties: dict[str, Any], chosen: str, folds: int) -> blocks.Section:
    text = (
        "A tie is two people who travelled together; it counts as family at a probability of 0.5. "
        f"The test took {folds} of {FOLDS} folds of whole families, and made every choice without "
        f"them. The stored model is: {chosen}. "
        + evaluation.verdict(ties, "F1", [name for name in _BASELINES if name in ties])
    )
    return blocks.section("How well ties are classified", text, blocks.comparison_table(ties))
