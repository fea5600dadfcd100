"""How a model did on held-out and on later visits: accuracy, MRR and k-gram precision."""

from datetime import date
from typing import Any

import polars as pl

from wayfolk.frames import fingerprint_rows
from wayfolk.models.next_location.baselines import MarkovChain
from wayfolk.models.next_location.choice import MARKOV, MOST_FREQUENT, WEIGHTED_MARKOV
from wayfolk.models.next_location.forecaster import NextPlaceForecaster
from wayfolk.models.next_location.histories import Histories
from wayfolk.tasks import metrics
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.next_location.scoring import list_visits, use_known_names
from wayfolk.tasks.next_location.screening import MOST_VISITS, Screened
from wayfolk.tasks.next_location.training import (
    SEQUENCES,
    Chosen,
    HeldOut,
    NextLocationModel,
    mark_outcomes,
)
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result, Verdict
from wayfolk.tasks.splitting import group_copies, mark_distinctive

MIN_MOVES = 30  # with fewer, an interval means nothing
MIN_PEOPLE = 10  # with fewer, moves are resampled and not people
_RANK = pl.col("rank").cast(pl.Float64).fill_null(float("inf"))
_MEASURES = {f"accuracy at {k}": _RANK.le(k) for k in (1, 5, 10)} | {"MRR": 1 / _RANK}
_SHOWN = {
    "Next place right at the first guess": "accuracy at 1",
    "Next place among five guesses": "accuracy at 5",
}
_IN_WORDS = {
    MOST_FREQUENT: "the place that the person visits most",
    MARKOV: "the place that the person most often went to from here",
    WEIGHTED_MARKOV: "what most often followed the person's last few places",
    SEQUENCES: "the usual routes of similar people",
}

Moves = dict[str, pl.DataFrame]  # the same moves for each model, with the `rank` that it gave
_KEYS = ["person_id", "place_id"]


@cached_task(version=2)
def evaluate_model(held_out: list[HeldOut], chosen: Chosen) -> Verdict:
    """Set the first of `held_out` beside the others."""
    moves, validation = {one.name: one.rows for one in held_out}, chosen.notes.metrics["validation"]
    text = (
        "Tested on each person's last fifth of visits, which played no part in training or in "
        "choosing the model. Repeats of one place are merged, so staying put earns nothing."
    )
    tried = [{"Candidate": one["name"], "MRR": one["mrr"]} for one in validation]
    table = blocks.table(tried, "What was tried, on earlier visits")
    notes = _describe_ranks(moves, chosen.seed, blocks.TESTED, text, table)
    notes += Notes(metrics={"k_gram_precision": {}, "test_visits": len(moves[chosen.name])})
    routes = {name: rows.drop_nulls("steps_right") for name, rows in moves.items()}
    has_routes = notes.metrics["comparison"] and len(routes[chosen.name])
    return Verdict(notes=notes + _describe_routes(routes, chosen) if has_routes else notes)


@cached_task(version=2)
def judge_scores(outcomes: Outcomes, as_of: date) -> Result:
    """Set a past run's scores beside each person's most frequent place."""
    rows = outcomes.rows
    moves = {"Past scores": rows, MOST_FREQUENT: rows.with_columns(rank="baseline_rank")}
    text = f"Tested on each person's first move after {as_of}."
    notes = _describe_ranks(moves, 0, blocks.FOLLOWED_UP, text)
    subject = f"Where people would go next after {as_of}. {len(rows):,} of them have moved since."
    return Result(notes=notes + Notes(metrics={"people": len(rows)}, subject=subject))


def _describe_ranks(
    moves: Moves, seed: int, whose: str, text: str, table: blocks.Block | None = None
) -> Notes:
    (name, rows), baselines = next(iter(moves.items())), list(moves)[1:]
    count = (_group_copies(rows) == rows["person_id"]).sum() if len(rows) else 0
    if count < MIN_MOVES:
        headline = (
            f"There are too few moves between places to tell how good the model is: {count}, and "
            f"a test needs {MIN_MOVES}."
        )
        advice = ["Add people or days before you rely on it."]
        return Notes(headline, advice=advice, metrics={"comparison": {}})
    comparison = _compare(moves, _MEASURES, seed)
    ours, people = comparison[name], rows["person_id"].n_unique()
    section = blocks.section(
        "The next place",
        f"{text} MRR is the mean of 1 / the true place's rank, and 0 past ten.",
        *(charts.interval_chart(title, comparison, metric) for title, metric in _SHOWN.items()),
        blocks.comparison_table(comparison),
        table,
        whose=whose,
    )
    figures = [blocks.interval_figure(title, ours[key], "{:.1%}") for title, key in _SHOWN.items()]
    figures.append(blocks.figure("Moves tested", f"{len(rows):,}", f"of {people:,} people"))
    best, standing = metrics.find_standing(comparison, "accuracy at 1", baselines)
    right, theirs = (comparison[one]["accuracy at 1"]["value"] for one in (name, best))
    headline = (
        f"In the test, its first guess at the next place was right {right:.1%} of the time. That "
        f"{standing} the best simple rule, which is to guess {_IN_WORDS[best]} ({theirs:.1%})."
    )
    doubts = [] if right >= 0.5 else ["Most first guesses are wrong, so use several for a person."]
    if standing != metrics.Standing.BEATS:
        doubts.append("The test does not show that the model is better than a simple rule.")
    return Notes(
        headline,
        blocks.figures(whose, *figures),
        sections=[section],
        metrics={"comparison": comparison},
        doubts=doubts,
    )


def _describe_routes(routes: Moves, chosen: Chosen) -> Notes:
    steps, count = chosen.forecaster.steps, len(routes[chosen.name])
    measures = {f"{k}-gram": pl.col("steps_right") >= k for k in range(1, steps + 1)}
    comparison = _compare(routes, measures, chosen.seed)
    how = "The LSTM draws each step at random, as in the paper; the baselines use beam search."
    rows = [
        {"Model": name, "k": k, "k-gram precision": result["value"]}
        for name, results in comparison.items()
        for k, result in enumerate(results.values(), 1)
    ]
    section = blocks.section(
        "The route after that",
        f"k-gram precision is the share of {count:,} routes whose first k places are all right. "
        + (how if chosen.forecaster.is_sampled else "Routes come from beam search."),
        charts.line_chart("Routes that start right", rows, "k", "k-gram precision", "Model"),
        blocks.comparison_table(comparison),
        whose=blocks.TESTED,
    )
    return Notes(sections=[section], metrics={"k_gram_precision": comparison})


def _compare(moves: Moves, measures: dict[str, pl.Expr], seed: int) -> dict[str, Any]:
    """Each measure's mean for each model, with intervals from resampling people."""
    measured = {
        name: {column.name: metrics.mean(column.to_numpy()) for column in rows.select(**measures)}
        for name, rows in moves.items()
    }
    rows = next(iter(moves.values()))
    if (groups := _group_copies(rows)).n_unique() < MIN_PEOPLE:
        groups = fingerprint_rows(rows["place_id", "start"])
    return metrics.compare(measured, len(rows), groups.rank("dense").to_numpy(), seed)


def _group_copies(rows: pl.DataFrame) -> pl.Series:
    """People who made the very same moves are one person under several ids."""
    fingerprints = fingerprint_rows(moves := rows["place_id", "start"])
    return group_copies(rows["person_id"], fingerprints, mark_distinctive(moves, fingerprints))


@cached_task(version=2)
def compare_losses(champion: NextLocationModel, new: HeldOut, screened: Screened) -> Outcomes:
    """Both models' loss, 1 - 1 / rank, on the visits that were held out from the new one."""
    histories, rows = screened.read_histories(), new.rows
    queries = histories.ask(rows["visit"].to_numpy(writable=True))
    ranked = champion.forecaster.evaluate(histories, queries, most_routes=0)
    losses = rows.select(champion=1 - 1 / ranked["rank"], challenger=1 - 1 / rows["rank"])
    return Outcomes(rows=losses.fill_null(1.0).with_columns(**mark_outcomes(pl.lit(rows["start"]))))


@cached_task(version=2)
def join_outcomes(
    past: PastScores, then: list[Stays], now: list[Stays], places: Places
) -> Outcomes:
    """Each person's first move, with its rank in the scores and by the most frequent place."""
    scores = past.scores.filter(step=1)
    visits = [list_visits(shard, places) for shard in then]
    sample = Histories.of(pl.concat(visits).head(MOST_VISITS).collect())
    baseline = NextPlaceForecaster(MarkovChain(order=0), steps=1).fit(sample)
    moves = pl.concat(
        _find_moves(earlier.collect(), later.stays, baseline)
        for earlier, later in zip(visits, now, strict=True)
    )
    named = use_known_names(moves, scores.unique("place_id").collect(), places).lazy()
    ranks = scores.select(*_KEYS, "rank")
    rows = named.join(ranks, "person_id", "semi").join(ranks, _KEYS, "left").collect()
    return Outcomes(rows=rows.sort("person_id").with_columns(**mark_outcomes(pl.col("start"))))


def _find_moves(
    earlier: pl.DataFrame, later: pl.LazyFrame, baseline: NextPlaceForecaster
) -> pl.DataFrame:
    last = earlier.group_by("person_id").agg(here=pl.last("place_id"), since=pl.last("start"))
    ranks = baseline.predict(Histories.of(earlier)).select(*_KEYS, baseline_rank="rank")
    return (
        later.join(last.lazy(), "person_id")
        .filter(pl.col("start") > pl.col("since"), pl.col("place_id") != pl.col("here"))
        .sort("start", "place_id")
        .unique("person_id", keep="first")
        .collect()
        .join(ranks, _KEYS, "left")
    )
