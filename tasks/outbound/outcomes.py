"""Setting scores beside outcomes that came later: for a retrain, and for `wayfolk evaluate`."""

from datetime import date, timedelta

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import Tables
from wayfolk.tasks import metrics
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.evaluation import judge_scores
from wayfolk.tasks.node import cached_task, compute
from wayfolk.tasks.outbound.coverage import Coverage
from wayfolk.tasks.outbound.labels import Question, find_labels, label_cutoffs, read_outcomes
from wayfolk.tasks.outbound.periods import find_labels_end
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
    past: PastScores,
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    as_of: date,
    question: Question | None,
) -> Outcomes:
    """A past run's scores beside the labels, or the outcomes in the horizon after its date."""
    labels = find_labels(tables, question)
    scores = past.scores.drop_nulls("score").sort("person_id").collect()
    if question and question.kind != "given":
        if (end := find_labels_end(coverage, job, question)) < as_of + job.horizon:
            raise InputError(
                f"{labels.source}: the outcomes end on {end}, and the scores of {as_of} are about "
                f"those up to {as_of + job.horizon}. Wait for them, or set `labels_until`."
            )
        queries = scores.select("person_id", cutoff=as_of + timedelta(1))
        # The run has settled who was active, and the file may hold only the days after it.
        asked = question.model_copy(update={"kind": "repeats"})
        follows = label_cutoffs(read_outcomes(tables, question), queries, asked)["label"]
        found = ~follows if question.kind == "silence" else follows
        rows = scores.with_columns(_label=found, _time=queries["cutoff"].cast(pl.Datetime("ms")))
        return Outcomes(rows=rows.drop_nulls("_label"))
    if labels.is_numbered or "label" not in labels.columns:
        raise InputError(
            f"{labels.source}: later outcomes need the columns `person_id` and `label`. Row "
            "numbers mean nothing outside their file."
        )
    time = pl.col("time").dt.replace_time_zone(None) if "time" in labels.columns else None
    known = labels.scan().drop_nulls("label").select("person_id", _label="label", _time=time)
    known = known.cast({"_time": pl.Datetime("ms")})
    if question:  # a label from before the scores was no prediction of theirs
        known = known.filter(pl.col("_time").dt.date() > as_of)
    latest = known.filter(pl.col("_time").eq_missing(pl.max("_time").over("person_id"))).collect()
    latest = settle_labels(latest, labels.source, job.positive).unique()
    return Outcomes(rows=scores.join(latest, on="person_id", maintain_order="left"))


@cached_task(version=2)
def judge_campaign(outcomes: Outcomes, as_of: date) -> Result:
    """How well the scores ranked everyone, and how the contacted did against the control group."""
    notes, rows = compute(judge_scores, outcomes, as_of).notes, outcomes.rows
    if "control" not in rows:
        return Result(notes=notes)
    listed = rows.drop_nulls("control")
    truth, is_control = (listed["_label"] == "true").to_numpy(), (listed["control"] == 1).to_numpy()
    groups = {"contacted": truth[~is_control], "control": truth[is_control]}
    if min(map(len, groups.values())) < MIN_GROUP:
        finding = f"The campaign's effect cannot be told: each group needs {MIN_GROUP} people."
        return Result(notes=notes + Notes(findings=[finding]))
    effect = metrics.compare_shares(*groups.values())
    low, value, high = (f"{100 * effect[key]:+.1f}" for key in ("low", "value", "high"))
    is_clear = effect["low"] > 0 or effect["high"] < 0
    headline = (
        f"The campaign changed the share with the outcome by {value} points ({low} to {high})"
        f"{'' if is_clear else ', which chance could do'}."
    )
    shares = [
        {"Group": n, "People": len(one), "Share positive": one.mean()} for n, one in groups.items()
    ]
    text = "The control group was drawn at random, so a gap beyond chance is the campaign's effect."
    section = blocks.section(
        "The campaign and its control group", text, blocks.table(shares), whose=blocks.FOLLOWED_UP
    )
    more = Notes(headline, sections=[section], metrics={"campaign_effect": effect})
    return Result(notes=notes + more)
