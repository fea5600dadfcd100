"""Setting scores beside outcomes that came later: for a retrain, and for `wayfolk evaluate`."""

from datetime import date, timedelta

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import Tables
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.evaluation import judge_scores
from wayfolk.tasks.node import cached_task, compute
from wayfolk.tasks.outbound.coverage import Coverage
from wayfolk.tasks.outbound.labels import find_labels, label_trips
from wayfolk.tasks.outbound.periods import find_labels_end
from wayfolk.tasks.outbound.planning import has_dated_trips
from wayfolk.tasks.outbound.training import OutboundModel
from wayfolk.tasks.people import settle_labels
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Notes, Result
from wayfolk.tasks.splitting import Features


@cached_task(version=1)
def compare_losses(shards: list[Features], champion: OutboundModel, new: OutboundModel) -> Outcomes:
    """Both models' log loss on each labelled row. The new model's scores are its held-out ones."""
    who = ["person_id", "_time"]
    labelled = (
        new.trained.select(*who, "_label", _score="score").sort("_score").unique(who, keep="first")
    )
    built = pl.concat(shard.rows for shard in shards).drop("_label").sort(*who, "_fingerprint")
    rows = built.unique(who, keep="first").join(labelled, who, nulls_equal=True).sort(who).collect()
    scores = {"champion": champion.predict(rows, recalls=False), "challenger": rows["_score"]}
    losses = {
        name: log_losses(rows["_label"].to_numpy(), values.to_numpy().clip(1e-4, 1 - 1e-4))
        for name, values in scores.items()
    }
    return Outcomes(rows=rows.select(*who, "_label", "_fingerprint", **losses))


@cached_task(version=1)
def join_outcomes(
    past: PastScores, coverage: list[Coverage], tables: Tables, job: OutboundJob, as_of: date
) -> Outcomes:
    """A past run's scores beside the labels, or the trips in the horizon after its date."""
    labels, scores = (
        find_labels(tables),
        past.scores.drop_nulls("score").sort("person_id").collect(),
    )
    if has_dated_trips(tables):
        if (end := find_labels_end(coverage, job)) < as_of + job.horizon:
            raise InputError(
                f"{labels.source}: the trips end on {end}, and the scores of {as_of} are about "
                f"trips up to {as_of + job.horizon}. Wait for them, or set `labels_until`."
            )
        cutoff = as_of + timedelta(1)
        trips = label_trips(scores["person_id"], labels, cutoff, job.horizon) == "true"
        rows = scores.with_columns(_label=trips, _time=pl.lit(cutoff).cast(pl.Datetime("ms")))
        return Outcomes(rows=rows.drop_nulls("_label"))
    if labels.is_numbered or "label" not in labels.columns:
        raise InputError(
            f"{labels.source}: later outcomes need the columns `person_id` and `label`. Row "
            "numbers mean nothing outside their file."
        )
    time = pl.col("time").dt.replace_time_zone(None) if "time" in labels.columns else None
    known = labels.scan().drop_nulls("label").select("person_id", _label="label", _time=time)
    known = known.cast({"_time": pl.Datetime("ms")})
    latest = known.filter(pl.col("_time").eq_missing(pl.max("_time").over("person_id"))).collect()
    latest = settle_labels(latest, labels.source, job.positive).unique()
    return Outcomes(rows=scores.join(latest, on="person_id", maintain_order="left"))


@cached_task(version=1)
def judge_campaign(outcomes: Outcomes, as_of: date) -> Result:
    """How well the scores ranked everyone, and how the contacted did against the control group."""
    notes, rows = compute(judge_scores, outcomes, as_of).notes, outcomes.rows
    if "control" not in rows:
        return Result(notes=notes)
    name = pl.when(pl.col("control") == 1).then(pl.lit("control")).otherwise(pl.lit("contacted"))
    groups = (
        rows.drop_nulls("control")
        .group_by(Group=name)
        .agg(pl.len().alias("People"), (pl.col("_label") == "true").mean().alias("Share positive"))
    )
    table = blocks.table(groups.filter(pl.col("People") >= MIN_GROUP).sort("Group"))
    text = "The control group was drawn at random, so a gap beyond chance is the campaign's effect."
    section = blocks.section("The campaign and its control group", text, table)
    return Result(notes=notes + Notes(sections=[section]))
