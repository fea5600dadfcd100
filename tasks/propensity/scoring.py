"""The nodes that score people, rank them, give reasons and cut the campaign list."""

import math
from datetime import timedelta
from typing import Any

import polars as pl
import polars_hash

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import CampaignOutput
from wayfolk.storage.masking import column_key
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import stored
from wayfolk.tasks.people import UNDER_AGE, take_latest
from wayfolk.tasks.propensity.planning import Plan
from wayfolk.tasks.propensity.reasons import give_reasons
from wayfolk.tasks.report import blocks

NOT_A_CANDIDATE = "not a candidate"
WATCHED = 12


@stored
def score_people(shard: Stored, model: Stored) -> Parts:
    """Each person's `score`, or a `note` on why they have none. A training row's is out-of-fold."""
    is_filtered = model.value("model/decision")["candidates_only"]
    minor = pl.when("_is_minor").then(pl.lit(UNDER_AGE))
    note = minor.when(is_filtered & ~pl.col("_is_candidate")).then(pl.lit(NOT_A_CANDIDATE))
    keys = ["person_id", "_fingerprint"]
    trained = model.scan("people/trained").sort("_time").unique(keys, keep="last")
    if Plan.read(model, "model/plan").has_trips:
        trained = trained.clear()  # today's row is about another horizon, which nothing has seen
    latest = shard.scan("rows").filter("_is_scored").with_columns(_note=note)
    rows = latest.join(trained.select(*keys, _score="score"), on=keys, how="left").collect()
    is_new = rows["_score"].is_null() & rows["_note"].is_null()
    chances = model.estimator("model/estimator").predict_proba(rows.filter(is_new))[:, 1]
    rows = rows.with_columns(rows["_score"].clone().scatter(is_new.arg_true(), chances))
    score = pl.when(pl.col("_note").is_null()).then("_score").when(~pl.col("_is_minor")).then(0.0)
    return {"scored": rows.select("person_id", "_has_age", score=score.round(9), note="_note")}


@stored
def list_campaign(
    scored: list[Stored],
    shards: list[Stored],
    planned: Stored,
    model: Stored,
    people: Tables,
    output: CampaignOutput,
    threshold: float | None,
    revealed: list[str],
) -> Parts:
    """The `scores`, highest first, with ranks, reasons, kept columns and the control group.

    `revealed` are the columns that were not stored, and that publishing can read from the file.
    """
    plan, decision = Plan.read(planned), model.value("model/decision")
    threshold = decision["threshold"] if threshold is None else threshold
    everyone = scan_all(scored, "scored").collect()
    everyone = everyone.sort("score", "person_id", descending=[True, False], nulls_last=True)
    is_modelled = pl.col("note").is_null()
    scores = everyone.select(
        "person_id",
        "score",
        predicted=pl.when(pl.col("score").is_not_null())
        .then(is_modelled & (pl.col("score") >= threshold))
        .cast(pl.Int8),
        rank=pl.when(pl.col("score").is_not_null()).then(pl.int_range(1, pl.len() + 1)),
        note="note",
    )
    counts = {
        "people": len(scores),
        "predicted": scores["predicted"].sum(),
        "under_age": scores["score"].null_count(),
    }
    if output.top:
        top = output.top if output.top >= 1 else math.ceil(output.top * scores["score"].count())
        scores = scores.filter(is_modelled).head(int(top))
    rows = scan_all(shards, "rows").filter("_is_scored")
    explained = scores.filter(is_modelled).head(output.reasons_for).select("person_id")
    reasons = give_reasons(
        rows.join(explained.lazy(), on="person_id", how="semi").collect(),
        model.estimator("model/estimator"),
        plan,
    )
    scores = scores.join(reasons, on="person_id", how="left", maintain_order="left")
    scores = scores.select(pl.exclude("note"), "note")
    if output.control:
        scores = scores.with_columns(control=in_control(output.control))
    scores = _carry_columns(scores, people, output.keep, revealed)
    watched = [name for name, _ in decision["effects"][:WATCHED]]
    return {
        "scores": scores,
        "watched": rows.select(watched or "_has_age"),
        "findings": _list_findings(
            counts, int((~everyone["_has_age"]).sum()), "age" in plan.columns
        ),
        "metrics": {"scores": counts | {"written": len(scores)}},
        **({"as_of": plan.periods.scored - timedelta(1)} if plan.periods.scored else {}),
    }


@stored
def summarise_scores(campaign: Stored) -> Parts:
    """The top of a scoring run's report."""
    counts = campaign.value("metrics")["scores"]
    people, predicted = counts["people"] - counts["under_age"], counts["predicted"]
    return {
        "headline": (
            f"{people:,} people were scored, and {predicted:,} of them are predicted positive."
        ),
        "figures": [
            blocks.figure("People scored", f"{people:,}"),
            blocks.figure("Predicted positive", f"{predicted / max(people, 1):.1%}"),
            blocks.figure("Rows written", f"{counts['written']:,}"),
        ],
    }


def in_control(share: float) -> pl.Expr:
    """Whether a person is set aside. It depends on their pseudonym alone, so it never changes."""
    draw = polars_hash.col("person_id").nchash.wyhash() % 1_000_000
    return (draw < share * 1_000_000).cast(pl.Int8)


def _carry_columns(
    scores: pl.DataFrame, tables: Tables, keep: list[str], revealed: list[str]
) -> pl.DataFrame:
    if not keep:
        return scores
    held = (
        [name for name in tables["people"].columns if name != "person_id"]
        if "people" in tables
        else []
    )
    columns = {column_key(name): pl.lit(None, pl.String) for name in revealed}
    columns |= {column_key(name): pl.col(name) for name in held}
    for name in keep:
        if column_key(name) not in columns:
            raise InputError(
                f"output.keep: `people` has no column '{name}' that can be carried. One that was "
                f"left out of the model needs --reveal. It has: {', '.join(held) or 'none'}."
            )
    kept = {
        f"people_{name}" if name in scores else name: columns[column_key(name)] for name in keep
    }
    latest = take_latest(tables["people"].scan(as_written=True), kept).collect()
    return scores.join(latest, on="person_id", how="left", maintain_order="left")


def _list_findings(counts: dict[str, Any], unknown: int, has_ages: bool) -> list[str]:
    findings = []
    if minors := counts["under_age"]:
        findings.append(f"People {UNDER_AGE} get no score and are not trained on: {minors:,} here.")
    if unknown and has_ages:
        findings.append(f"The age of {unknown:,} people is unknown. They were scored.")
    elif unknown:
        findings.append(
            f"No input has `age` or `birth_date`, so the age of all {unknown:,} people is unknown."
        )
    return findings
