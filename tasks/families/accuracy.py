"""The nodes that say how good the model is: on held-out families, and on labels that came later."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from wayfolk.models.families.choice import SURNAME
from wayfolk.models.losses import log_losses
from wayfolk.tasks import metrics
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.evaluation import MIN_CLASS
from wayfolk.tasks.families.building import FOLDS, PAIR, Labelled, Ties, describe_ties, number_ends
from wayfolk.tasks.families.scoring import infer_ties
from wayfolk.tasks.families.training import BASELINES, EVERY_TIE, OURS, TestedFold, TieModel
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result, Verdict

_PAIRS = "Mark for the right pairs, out of 1"


@cached_task(version=3)
def evaluate(tested: list[TestedFold], labelled: Labelled, model: TieModel, seed: int) -> Verdict:
    """Join the test folds, with intervals from resampling whole groups of people."""
    if not tested:
        headline = (
            "Not evaluated: these families come from weak rules, such as a shared surname and "
            "repeated weekend trips, and nobody knows how many are right."
        )
        notes = Notes(
            headline,
            alerts=[f"In training, no model was learnt. {labelled.shortage}."],
            advice=[
                "Label some ties before you rely on these families. to_label.csv lists those most "
                "worth it. Run with --reveal, fill in its `label` with yes or no, and train with "
                "that file as [inputs.answers]."
            ],
            metrics={"evaluated": False},
        )
        return Verdict(notes=notes)
    ours = pl.concat(fold.ties[OURS] for fold in tested).struct.unnest()
    family, every = (ours[name].to_numpy()[:, 1] for name in ("Recall", "Accuracy"))
    if doubt := _admit_too_few(int(np.sum(family > 0)), int(np.sum(every > family))):
        return Verdict(notes=doubt)
    ties = _compare([fold.ties for fold in tested], seed)
    families = _compare([fold.families for fold in tested], seed)
    pair_f1, exact = families[OURS]["Pair F1"], families[OURS]["Exact matches"]
    people = sum(fold.people for fold in tested)
    figures = [blocks.interval_figure(_PAIRS, pair_f1, "{:.2f}")]
    whole = "The labels are too scattered to tell how many whole families are found."
    if np.isfinite(exact["value"]):
        whole = f"It found {exact['value']:.0%} of their families with nobody missing or added."
        figures.insert(0, blocks.interval_figure("Families found exactly", exact, "{:.0%}"))
    notes = _judge_pairs(families, "Pair F1").mind_leaks(model.leaks) + Notes(
        f"Training tested it on {people:,} people whose families were hidden from it. {whole}",
        blocks.figures(blocks.TESTED, *figures),
    )
    test = {"people": people, "folds": len(tested), "of_folds": FOLDS}
    measured = {"evaluated": True, "comparison": families, "tie_comparison": ties, "test": test}
    sections = _describe_test(families, ties, model, len(tested))
    return Verdict(notes=notes + Notes(sections=sections, metrics=measured))


@cached_task(version=1)
def compare_losses(ties: Ties, champion: TieModel, new: TieModel) -> Outcomes:
    """Both models' log loss on each labelled tie. The new model's probabilities are out-of-fold."""
    labelled = ties.align(number_ends(new.labels.lazy(), ties.roster))
    known = labelled["label"].is_not_null().arg_true().to_numpy()
    truth, challenger = (labelled[name].to_numpy()[known] for name in ("label", "held_out"))
    rows = describe_ties(ties, known).with_columns(
        _label=truth.astype(np.int8),
        champion=log_losses(truth, infer_ties(champion, ties.read_network())[0][known]),
        challenger=log_losses(truth, challenger),
    )
    return Outcomes(rows=rows)


@cached_task(version=1)
def join_outcomes(past: PastScores, ties: Ties, labelled: Labelled) -> Outcomes:
    """A past run's ties and families, beside the labels of today."""
    assert past.ties is not None
    network, rows = ties.read_network(), labelled.rows
    if "same_surname" in network.names:
        rows = rows.with_columns(same_surname=network.column("same_surname")[rows["tie"]] == 1)
    joined = rows.lazy().join(past.ties.select(*PAIR, "probability"), PAIR)
    for end in "ab":
        names = {f"person_{end}": "person_id", f"family_{end}": "family_id"}
        joined = joined.join(past.scores.select(**names), f"person_{end}")
    return Outcomes(rows=joined.sort(PAIR).collect())


@cached_task(version=2)
def judge_families(outcomes: Outcomes, as_of: date) -> Result:
    """Whether the two people of each newly labelled tie had been put in one family."""
    rows = outcomes.rows
    truth, groups = (rows["_label"] == "1").to_numpy(), rows["family_a"].rank("dense").to_numpy()
    subject = (
        f"The families of {as_of} are set against {len(rows):,} newly labelled ties, each a pair "
        "of people who are known to be family or not."
    )
    notes = Notes(subject=subject, metrics={"ties": len(rows)})
    if doubt := _admit_too_few(len(np.unique(groups[truth])), len(np.unique(groups[~truth]))):
        return Result(notes=notes + doubt)
    answers = rows.select(
        (pl.col("family_a") == pl.col("family_b")).alias("Past families"),
        (pl.col("probability") >= 0.5).alias("Past ties, at 0.5"),
        pl.lit(True).alias(EVERY_TIE),
        pl.col("^same_surname$").alias(SURNAME),
    )
    models = {
        name: {"F1": metrics.f1(truth, said), "Accuracy": metrics.mean(truth == said)}
        for name, said in zip(answers.columns, answers.to_numpy().T, strict=True)
    }
    comparison = metrics.compare(models, len(rows), groups)
    ours = comparison["Past families"]
    figures = blocks.figures(
        blocks.FOLLOWED_UP,
        blocks.interval_figure("Ties judged rightly", ours["Accuracy"], "{:.0%}"),
        blocks.interval_figure(_PAIRS, ours["F1"], "{:.2f}"),
    )
    text = (
        "Each tie whose label is new to the model: were its two people put in one family? F1 is "
        "the mark above. 'Past ties' judges each tie by its probability, before any grouping."
    )
    table = blocks.comparison_table(comparison)
    section = blocks.section("What is known now", text, table, whose=blocks.FOLLOWED_UP)
    more = Notes(figures=figures, sections=[section], metrics={"comparison": comparison})
    return Result(notes=notes + _judge_pairs(comparison, "F1") + more)


def _admit_too_few(family: int, other: int) -> Notes | None:
    if min(family, other) >= MIN_CLASS:
        return None
    headline = (
        f"There are too few labels to tell how good the model is: {family:,} separate groups of "
        f"people have a family tie and {other:,} another tie, and a test needs {MIN_CLASS} of each."
    )
    advice = "Label more ties before you rely on these families."
    return Notes(headline, advice=[advice], metrics={"evaluated": False, "comparison": {}})


def _compare(folds: list[pl.DataFrame], seed: int) -> dict[str, Any]:
    """Compare the models that every fold had."""
    counts = pl.concat(folds, how="diagonal")
    models = {
        model.name: {one.name: metrics.ratio(*one.to_numpy().T) for one in model.struct.unnest()}
        for model in counts
        if not model.has_nulls()
    }
    for measures in models.values():
        if "B-cubed precision" in measures:
            halves = measures.pop("B-cubed precision"), measures.pop("B-cubed recall")
            measures["B-cubed F1"] = _harmonic_mean(*halves)
    return metrics.compare(models, len(counts), seed=seed)


def _harmonic_mean(one: metrics.Metric, two: metrics.Metric) -> metrics.Metric:
    return lambda weights: 2 / (1 / one(weights) + 1 / two(weights))


def _list_baselines(comparison: dict[str, Any]) -> list[str]:
    return [name for name in BASELINES if name in comparison]


def _judge_pairs(comparison: dict[str, Any], metric: str) -> Notes:
    """The verdict and the advice, from how well pairs of people are put in one family."""
    best, standing = metrics.find_standing(comparison, metric, _list_baselines(comparison))
    ours, theirs = (comparison[name][metric]["value"] for name in (next(iter(comparison)), best))
    headline = (
        f"The model {standing} the best simple alternative, '{best}'. For putting the right pairs "
        f"of people together, its mark is {ours:.2f} against {theirs:.2f}, where 1 means none "
        "missed and none wrong."
    )
    advice = "Treat people who share a `family_id` as one family, such as to make them one offer."
    if metrics.find_standing(comparison, metric, [EVERY_TIE])[1] is not metrics.Standing.BEATS:
        advice = (
            "Do not rely on these families: they are not clearly better than taking everyone who "
            "is tied for family. Train again with more labels or more columns."
        )
    return Notes(headline, advice=[advice])


def _describe_test(
    families: dict[str, Any], ties: dict[str, Any], model: TieModel, folds: int
) -> list[blocks.Section]:
    names = {"threshold": "Threshold", "pair_f1": "Pair F1", "grouping": "Grouping"}
    sweep = pl.DataFrame(model.notes.metrics["validation"]["sweep"]).rename(names)
    about = model.about
    of_families = (
        "Pair F1, the mark above, judges every pair of labelled people: are they put in one family "
        "or not? B-cubed judges each person's family, and an exact match is a family of two or "
        "more with nobody missing or added; both need labels of whole families. The stored model "
        f"cuts ties under a threshold of {about.threshold} and groups by {about.grouping}."
    )
    of_ties = (
        "A tie is two people who travelled together. This is the step before grouping, so its F1 "
        "is not the mark above: here a tie counts as family if that is likelier than not. "
        f"The test took {folds} of {FOLDS} folds of whole families, and made every choice without "
        f"them. The stored model is: {about.name}. "
        + metrics.verdict(ties, "F1", _list_baselines(ties))
    )
    of_sweep = (
        "Unless the job sets them, the threshold and the grouping are chosen by this curve. It is "
        "from validation families, so its pair F1 is not the test's."
    )
    return [
        blocks.section(
            "How well families are found",
            of_families,
            blocks.comparison_table(families),
            charts.interval_chart("How well pairs are put together", families, "Pair F1"),
            whose=blocks.TESTED,
        ),
        blocks.section(
            "How well ties are classified",
            of_ties,
            blocks.comparison_table(ties),
            whose=blocks.TESTED,
        ),
        blocks.section(
            "Choosing the threshold",
            of_sweep,
            charts.line_chart(
                "Pair F1 against threshold", sweep, "Threshold", "Pair F1", "Grouping"
            ),
            whose=blocks.LABELLED,
        ),
    ]
