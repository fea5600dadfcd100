"""Judging a stored model, or its past scores, by visits that came after it was trained."""

from datetime import date

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.mobility.accuracy import AT_1, compare_ranks
from wayfolk.tasks.mobility.training import read_histories
from wayfolk.tasks.node import stored
from wayfolk.tasks.promotion import list_losses
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Results

_PAST, _HABIT = "Past scores", "Most frequent place"


@stored
def replay_champion(champion: Stored, results: list[Stored]) -> Parts:
    """Both models' loss, 1 - 1 / rank, on the new test visits that the champion never saw."""
    screened, examined = (Results(results).holder(name) for name in ("visits", "outcomes"))
    if screened is None or examined is None:
        return list_losses()
    histories, outcomes = read_histories(screened), examined.frame("outcomes")
    until_s = pl.col("until").dt.replace_time_zone(None).dt.epoch("s")
    fresh = (
        outcomes.with_columns(
            person_id=histories.people.gather(outcomes["person"]),
            arrived_s=histories.track.arrived_s[outcomes["visit"].to_numpy()],
        )
        .join(champion.frame("people/trained"), on="person_id", how="left", maintain_order="left")
        .filter((pl.col("arrived_s") > until_s).fill_null(True))
    )
    questions = histories.ask(fresh["visit"].to_numpy(writable=True))
    replayed = champion.estimator("model/forecaster").examine(histories, questions, most_routes=0)
    return list_losses(*((1 - 1 / ranked["rank"]).fill_null(1.0) for ranked in (replayed, fresh)))


@stored
def judge_past_scores(past: Stored, then: list[Stored], now: list[Stored], day: date) -> Parts:
    """Set each person's ranked places against the first other place that they then stayed at."""
    scores = past.scan("scores").filter(pl.col("step").cast(pl.Int64) == 1)
    scores = scores.select(
        "person_id", pl.col("place_id").cast(pl.String), pl.col("rank").cast(pl.Float64)
    )
    judged = pl.concat([_judge(scores, *shards) for shards in zip(then, now, strict=True)])
    if judged.is_empty():
        raise InputError(
            f"Nobody who was scored has gone to another place since {day}. "
            "Add the later files to the job's inputs."
        )
    judged = judged.sort("person_id").with_row_index("person")
    comparison = compare_ranks(
        {name: judged.select("person", rank=name) for name in (_PAST, _HABIT)}, 0
    )
    right = comparison[_PAST][AT_1]["value"]
    text = "Each person's first move after the scores' date, beside their own most frequent place."
    return {
        "headline": f"The first-ranked place was right for {right:.0%} of {len(judged):,} people. "
        + evaluation.verdict(comparison, AT_1, [_HABIT], "{:.0%}"),
        "metrics": {"comparison": comparison, "people": len(judged)},
        "sections": [
            blocks.section("What happened next", text, blocks.comparison_table(comparison))
        ],
    }


def _judge(scores: pl.LazyFrame, then: Stored, now: Stored) -> pl.DataFrame:
    earlier, keys = then.scan("stays"), ["person_id", "place_id"]
    last = earlier.group_by("person_id").agg(here=pl.last("place_id"), since=pl.last("start"))
    moves = (
        now.scan("stays")
        .join(last, on="person_id")
        .filter(pl.col("start") > pl.col("since"), pl.col("place_id") != pl.col("here"))
        .sort("start", "place_id")
        .unique("person_id", keep="first")
        .join(scores, on="person_id", how="semi")
    )
    habits = (
        earlier.join(last, on="person_id")
        .filter(pl.col("place_id") != pl.col("here"))
        .group_by(keys)
        .agg(pl.len(), pl.max("start"))
        .sort("len", "start", "place_id", descending=True)
        .select(*keys, (pl.int_range(pl.len()).over("person_id") + 1.0).alias(_HABIT))
        .filter(pl.col(_HABIT) <= 10)
    )
    ranked = moves.select(keys).join(scores.rename({"rank": _PAST}), on=keys, how="left")
    return ranked.join(habits, on=keys, how="left").collect()
