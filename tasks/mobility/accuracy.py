"""How the model did beside the baselines: accuracy, MRR and k-gram precision."""

from typing import Any

import numpy as np
import polars as pl

from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.mobility.training import Recipe
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts

AT_1 = "accuracy at 1"


@stored
def evaluate(examined: list[Stored], chosen: Stored, recipe: Recipe) -> Parts:
    """Set the first of `examined` beside the others, which were asked the same questions."""
    outcomes = {one.value("name"): one.frame("outcomes") for one in examined}
    name, ours = next(iter(outcomes.items()))
    if ours.is_empty():
        return {
            "headline": "Nobody moves between places, so there was nothing to test the model on."
        }
    comparison = compare_ranks(outcomes, recipe.seed)
    routes = compare_routes(outcomes, recipe.steps, recipe.seed)
    at_1, at_5 = (comparison[name][f"accuracy at {k}"] for k in (1, 5))
    headline = f"The first guess at the next place is right {at_1['value']:.1%} of the time. "
    people = ours["person"].n_unique()
    return {
        "headline": headline + evaluation.verdict(comparison, AT_1, list(outcomes)[1:], "{:.1%}"),
        "figures": [
            blocks.interval_figure("Right first time", at_1, "{:.1%}"),
            blocks.interval_figure("Among the first five", at_5, "{:.1%}"),
            blocks.figure("Moves tested", f"{len(ours):,}", f"of {people:,} people"),
        ],
        "metrics": {"comparison": comparison, "k_gram_precision": routes, "test_visits": len(ours)},
        "sections": [
            _describe_ranks(comparison, chosen.value("metrics")["validation"]),
            *([_describe_routes(routes, ours["steps_right"].count(), recipe)] if routes else []),
        ],
    }


def compare_ranks(outcomes: dict[str, pl.DataFrame], seed: int) -> dict[str, Any]:
    """Accuracy at 1, 5 and 10 and MRR, with intervals from resampling people."""
    metrics = {}
    for name, outcome in outcomes.items():
        rank = outcome["rank"].fill_null(np.inf).to_numpy()
        metrics[name] = {f"accuracy at {k}": evaluation.mean(rank <= k) for k in (1, 5, 10)}
        metrics[name]["MRR"] = evaluation.mean(1 / rank)
    return evaluation.compare(metrics, len(rank), outcome["person"].to_numpy(), seed)


def compare_routes(outcomes: dict[str, pl.DataFrame], steps: int, seed: int) -> dict[str, Any]:
    """The share of routes whose first k places are all right, for each k."""
    metrics = {}
    for name, outcome in outcomes.items():
        routes = outcome.drop_nulls("steps_right")
        right = routes["steps_right"].to_numpy()
        metrics[name] = {f"{k}-gram": evaluation.mean(right >= k) for k in range(1, steps + 1)}
    return (
        evaluation.compare(metrics, len(routes), routes["person"].to_numpy(), seed)
        if len(routes)
        else {}
    )


def _describe_ranks(comparison: dict[str, Any], validation: list[dict[str, Any]]) -> blocks.Section:
    text = (
        "Tested on each person's last fifth of visits, which played no part in training or in "
        "choosing the model. Repeats of one place are merged, so staying put earns nothing. MRR is "
        "the mean of 1 / the true place's rank, and 0 past ten."
    )
    tried = [{"Candidate": one["name"], "MRR": one["mrr"]} for one in validation]
    return blocks.section(
        "The next place",
        text,
        charts.interval_chart("Right first time", comparison, AT_1),
        charts.interval_chart("Among the first five", comparison, "accuracy at 5"),
        blocks.comparison_table(comparison),
        blocks.table(tried, "What was tried, on earlier visits"),
    )


def _describe_routes(routes: dict[str, Any], count: int, recipe: Recipe) -> blocks.Section:
    how = "The LSTM draws each step at random, as in the paper; the baselines use beam search."
    text = (
        f"k-gram precision is the share of {count:,} routes whose first k places are all right. "
        + (how if recipe.method == "paper" else "Routes come from beam search.")
    )
    rows = [
        {"Model": name, "k": k, "k-gram precision": result["value"]}
        for name, results in routes.items()
        for k, result in enumerate(results.values(), 1)
    ]
    chart = charts.line_chart("Routes that start right", rows, "k", "k-gram precision", "Model")
    return blocks.section("The route after that", text, chart, blocks.comparison_table(routes))
