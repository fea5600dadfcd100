"""Setting scores against outcomes that came later: for a retrain, and for `wayfolk evaluate`."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.storage.tables import Tables
from wayfolk.tasks import evaluation
from wayfolk.tasks.node import stored
from wayfolk.tasks.promotion import list_losses
from wayfolk.tasks.propensity import sections
from wayfolk.tasks.propensity.labels import find_labels, label_trips, settle_labels
from wayfolk.tasks.propensity.periods import find_labels_end
from wayfolk.tasks.propensity.planning import Plan, has_dated_trips, read_lists
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Results


@stored
def plan_rematch(
    champion: Stored, results: list[Stored], tables: Tables, job: OutboundJob
) -> Parts:
    """The plan of the model in use, moved to the cut-offs that the new model was trained at."""
    plan = Plan.read(champion, "model/plan")
    periods = Plan.read(Results(results).owner("model/plan"), "model/plan").periods
    plan.periods = periods.model_copy(update={"days": plan.periods.days})
    return {"plan": plan.model_dump(mode="json"), **read_lists(tables, job)}


@stored
def replay_champion(
    champion: Stored, shards: list[Stored], results: list[Stored], tables: Tables, job: OutboundJob
) -> Parts:
    """Both models' log loss on each labelled row that the model in use never trained on."""
    rows = scan_all(shards, "rows").collect().drop_nulls("_label").drop("_label")
    keys = ["_fingerprint"] if find_labels(tables).is_numbered else ["person_id", "_time"]
    rows = rows.join(champion.frame("people/trained"), on=keys, how="anti", nulls_equal=True)
    if trained_at := Plan.read(champion, "model/plan").periods.labelled:
        # An earlier horizon overlaps trips that the model in use has learnt from.
        rows = rows.filter(pl.col("_time").dt.date() >= trained_at[-1] + job.horizon)
    who = ["person_id", "_time"]
    theirs = (
        Results(results)
        .owner("people/trained")
        .frame("people/trained")
        .select(*who, "_label", _score="score")
        .sort("_score")
        .unique(who, keep="first")
    )
    rows = rows.sort(*who, "_fingerprint").unique(who, keep="first", maintain_order=True)
    rows = rows.join(theirs, on=who, nulls_equal=True, maintain_order="left")
    truth = rows["_label"].to_numpy()
    chances = (
        champion.estimator("model/estimator").predict_proba(rows)[:, 1],
        rows["_score"].to_numpy(),
    )
    return list_losses(*(log_losses(truth, values.clip(1e-4, 1 - 1e-4)) for values in chances))


@stored
def judge_past_scores(
    past: Stored, surveys: list[Stored], tables: Tables, job: OutboundJob, as_of: date
) -> Parts:
    """A past run's scores against the labels, or the trips in the horizon after its date."""
    labels, scores = find_labels(tables), past.frame("scores").drop_nulls("score").sort("person_id")
    rows = _join_outcomes(scores, surveys, tables, job, as_of).drop_nulls("_label")
    if rows["_label"].n_unique() < 2:
        raise InputError(
            f"{labels.source}: it has outcomes for {len(rows):,} of the {len(scores):,} people "
            "who were scored, and both positives and negatives are needed. Give the later "
            "outcomes, under the same ids."
        )
    truth, chances = rows["_label"].to_numpy(), rows["score"].to_numpy()
    predicted = rows["predicted"].to_numpy().astype(bool)
    metrics = {"AUC": evaluation.auc(truth, chances), "F1": evaluation.f1(truth, predicted)}
    comparison = evaluation.compare({"scores": metrics}, len(rows), seed=job.seed)
    auc, lift = comparison["scores"]["AUC"], sections.measure_lift(truth, chances)
    return {
        "headline": (
            f"Against the outcomes of {len(rows):,} people, the scores of {as_of} have an AUC of "
            f"{blocks.format_interval(auc)}."
        ),
        "figures": [blocks.figure("AUC", f"{auc['value']:.3f}"), sections.lift_figure(lift)],
        "sections": [
            sections.show_ranking(truth, {"scores": chances}),
            sections.show_thresholds(truth, chances, float(np.min(chances[predicted], initial=1))),
            *_compare_groups(rows),
        ],
        "metrics": {
            "auc": auc["value"],
            "lift": lift,
            "people": len(rows),
            "comparison": comparison,
        },
    }


def _join_outcomes(
    scores: pl.DataFrame, surveys: list[Stored], tables: Tables, job: OutboundJob, as_of: date
) -> pl.DataFrame:
    labels = find_labels(tables)
    if has_dated_trips(tables):
        if (end := find_labels_end(surveys, job)) < as_of + job.horizon:
            raise InputError(
                f"{labels.source}: the trips end on {end}, and the scores of {as_of} are about "
                f"trips up to {as_of + job.horizon}. Wait for them, or set `labels_until`."
            )
        trips = label_trips(scores["person_id"], labels, as_of + timedelta(1), job.horizon)
        return scores.with_columns(_label=trips == "true")
    if labels.is_numbered or "label" not in labels.columns:
        raise InputError(
            f"{labels.source}: later outcomes need the columns `person_id` and `label`. Row "
            "numbers mean nothing outside their file."
        )
    rows = labels.scan().drop_nulls("label")
    if "time" in labels.columns:
        rows = rows.filter(pl.col("time").eq_missing(pl.max("time").over("person_id")))
    outcomes = rows.select("person_id", _label="label", _time=0).collect()
    outcomes = settle_labels(outcomes, labels.source, job.positive).unique()
    return scores.join(outcomes, on="person_id", maintain_order="left")


def _compare_groups(rows: pl.DataFrame) -> list[blocks.Section]:
    if "control" not in rows:
        return []
    name = pl.when(pl.col("control") == 1).then(pl.lit("control")).otherwise(pl.lit("contacted"))
    groups = rows.group_by(Group=name).agg(
        pl.len().alias("People"), pl.mean("_label").alias("Share positive")
    )
    table = blocks.table(groups.filter(pl.col("People") >= MIN_GROUP).sort("Group"))
    text = "The control group was drawn at random, so a gap beyond chance is the campaign's effect."
    return [blocks.section("The campaign and its control group", text, table)]
