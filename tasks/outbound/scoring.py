"""The nodes that score people, rank them, give reasons and cut the campaign list."""

import math

import numpy as np
import polars as pl
import polars_hash

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundOutput
from wayfolk.models.stacking import Stack
from wayfolk.storage.artifacts import Artifact
from wayfolk.storage.masking import column_key
from wayfolk.storage.tables import Spellings, Tables
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.planning import Plan
from wayfolk.tasks.outbound.training import OutboundModel
from wayfolk.tasks.outbound.wording import Wording
from wayfolk.tasks.people import UNDER_AGE, take_latest
from wayfolk.tasks.results import Notes, Scores
from wayfolk.tasks.splitting import Features

NOT_A_CANDIDATE = "not a candidate"
REASONS = 3


class Scored(Artifact):
    rows: pl.LazyFrame  # `person_id`, `_fingerprint`, `_has_age`, and a `score` or else a `note`


class Campaign(Scores):
    counts: dict[str, int]
    threshold: float
    recalled: int  # people whose outcome the model learnt, and whose score is out-of-fold


@cached_task(version=1)
def score_people(shard: Features, model: OutboundModel) -> Scored:
    """Each person's score, or why they have none. A training row's is out-of-fold."""
    is_passed_over = model.candidates_only & ~pl.col("_is_candidate")
    note = (
        pl.when("_is_minor")
        .then(pl.lit(UNDER_AGE))
        .when(pl.col("_note").is_not_null())
        .then("_note")
        .when(is_passed_over)
        .then(pl.lit(NOT_A_CANDIDATE))
    )
    rows = shard.rows.filter("_is_scored").with_columns(_note=note).collect()
    modelled, kept = rows.filter(rows["_note"].is_null()), ["person_id", "_fingerprint", "_has_age"]
    scores = modelled[[*kept, "_note"]].with_columns(_score=model.predict(modelled, model.recalls))
    others = rows[[*kept, "_note"]].drop_nulls("_note")
    others = others.with_columns(_score=pl.when(_note=NOT_A_CANDIDATE).then(0.0))
    both = pl.concat([scores, others]).lazy()
    return Scored(rows=both.select(*kept, score=pl.col("_score").round(9), note="_note"))


@cached_task(version=3)
def list_campaign(
    scored: list[Scored],
    shards: list[Features],
    model: OutboundModel,
    output: OutboundOutput,
    threshold: float | None,
    people: Tables,
    revealed: list[str],
    spellings: Spellings | None,
) -> Campaign:
    """The scores, highest first, with ranks, reasons, kept columns and the control group.

    `revealed` are the columns that were not stored, and that publishing can read from the file.
    """
    plan, threshold = model.plan, model.threshold if threshold is None else threshold
    everyone = pl.concat(shard.rows for shard in scored).collect()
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
        "predicted": int(scores["predicted"].sum()),
        "under_age": int((scores["note"] == UNDER_AGE).sum()),
        "scored": scores["score"].count(),
    }
    judged = scores.lazy().select(
        "person_id",
        "score",
        "predicted",
        everyone["_fingerprint"],
        note=pl.when(pl.col("score").is_null()).then("note"),
    )
    if output.top:
        top = output.top if output.top >= 1 else math.ceil(output.top * scores["score"].count())
        scores = scores.filter(is_modelled).head(int(top))
    rows = pl.concat(shard.rows for shard in shards).filter("_is_scored")
    explained = scores.filter(is_modelled).head(output.reasons_for)["person_id"]
    reasons = give_reasons(
        rows.filter(pl.col("person_id").is_in(explained.implode())).collect(),
        model.estimator,
        plan,
        Wording(plan, spellings if model.keeps_case else None),
    )
    scores = scores.join(reasons, on="person_id", how="left", maintain_order="left")
    scores = scores.select(pl.exclude("note"), "note")
    if output.control:
        scores = scores.with_columns(control=in_control(output.control))
        judged = judged.join(scores.lazy().select("person_id", "control"), "person_id", "left")
    scores = _carry_columns(scores, people, output.keep, revealed)
    counts["written"] = len(scores)
    has_ages = "age" in plan.columns or everyone["_has_age"].any()
    findings = _list_findings(
        counts, everyone.filter(~pl.col("_has_age"))["score"].count(), has_ages
    )
    trained = model.find_trained(everyone if model.recalls else everyone.clear())
    recalled = everyone.filter(is_modelled).join(trained, ["person_id", "_fingerprint"], "semi")
    unscored = everyone.filter(pl.col("score").is_null(), pl.col("note") != UNDER_AGE)
    findings += [
        f"{count:,} people have no score, with the note: {note}."
        for note, count in unscored.group_by("note").len().sort("note").rows()
    ]
    return Campaign(
        rows=scores.lazy(),
        everyone=judged,
        covers=plan.inputs if plan.is_over_time else ["people"],
        main_inputs=model.select_main_inputs(rows),
        counts=counts,
        threshold=threshold,
        recalled=len(recalled),
        notes=Notes(findings=findings, metrics={"scores": counts}),
    )


def give_reasons(
    rows: pl.DataFrame, estimator: Stack, plan: Plan, wording: Wording
) -> pl.DataFrame:
    """For each row, the features that raised its score most, with their values.

    Measures of the same records, such as the number and the days of visits to visa sites, make one
    reason, so that three reasons say three things.
    """
    effects, names = estimator.explain(rows), estimator.columns_
    groups = plan.groups
    _, kinds = np.unique([groups.get(name, name) for name in names], return_inverse=True)
    reasons, descriptions = [], wording.descriptions
    for number in range(1, REASONS + 1):
        strongest = np.where(effects.max(axis=1) > 1e-6, effects.argmax(axis=1), -1)
        effects[kinds[strongest, None] == kinds] = 0
        texts = pl.Series(f"reason_{number}", dtype=pl.String).clear(len(rows))
        for column in np.unique(strongest[strongest >= 0]):
            name, found = names[column], np.flatnonzero(strongest == column)
            values = (
                "withheld" if name in plan.withheld else wording.spell(rows[name].gather(found))
            )
            texts = texts.scatter(found, f"{descriptions.get(name, name)}: " + values)
        reasons.append(texts)
    return pl.DataFrame([rows["person_id"], *reasons])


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


def _list_findings(counts: dict[str, int], unknown: int, has_ages: bool) -> list[str]:
    findings = []
    if minors := counts["under_age"]:
        findings.append(f"People {UNDER_AGE} get no score: {minors:,} here.")
    if unknown and has_ages:
        findings.append(f"The age of {unknown:,} people is unknown. They were scored.")
    elif unknown:
        findings.append(
            f"No input has `age` or `birth_date`, so the age of all {unknown:,} people who were "
            "scored is unknown."
        )
    return findings
