"""What is asked at a cut-off: whether an outcome follows, and to whom the question applies."""

from dataclasses import replace
from typing import Literal

import polars as pl
from pydantic import BaseModel

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import Kind, OutboundJob, is_log
from wayfolk.jobs.settings import suggest
from wayfolk.storage.masking import column_key
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.desensitize import text
from wayfolk.tasks.features.activity import find_local_days

ACTIVE_HORIZONS = 3
PAPER_AWAY_DAYS = 7  # who left this shortly before a cut-off may still be abroad
HAPPENED, INACTIVE, AWAY = "has had the outcome", "not active", "had the outcome just now"


class Question(BaseModel):
    """A dated outcome. It is `given` where each row of `labels` has its own cut-off and label."""

    source: str = "labels"
    where: dict[str, list[str]] = {}
    kind: Kind | Literal["given"] = "repeats"
    horizon_days: int
    active_days: int = 0
    away_days: int = 0

    def describe(self) -> str:
        """What is predicted, and for whom."""
        where = " and ".join(f"{name} {' or '.join(one)}" for name, one in self.where.items())
        row = f"row in {name_input(self.source)}" + (f" with {where}" if where else "")
        within = f"in the next {self.horizon_days} days"
        asked = {
            "repeats": f"who has a {row} {within}, for everyone who is known by then (`repeats`)",
            "once": f"who has their first {row} {within}, for those who have had none (`once`)",
            "silence": (
                f"who has no {row} {within}, for those who had one in the last "
                f"{self.active_days} days (`silence`)"
            ),
            "given": "the label, from what was known before each label's own `time`",
        }
        away = f", but for those who had one in the last {self.away_days} days"
        return f"The model predicts {asked[self.kind]}{away if self.away_days else ''}."


def name_input(name: str) -> str:
    """What the user calls an input: `orders` for `logs.orders`."""
    return name.rpartition(".")[2]


def find_labels(tables: Tables, question: Question | None = None) -> Table:
    """The input that holds the outcomes."""
    return tables[question.source if question else "labels" if "labels" in tables else "people"]


def find_question(tables: Tables, job: OutboundJob) -> Question | None:
    """The job's question, if its outcomes have dates. Whether they repeat is yet to be seen."""
    outcome, held = job.outcome, tables["labels"].columns if "labels" in tables else []
    source = _find_log(tables, outcome.log) if outcome.log else "labels"
    if outcome.log and held:
        raise InputError("Give either `outcome.log` or the input `labels`, not both.")
    if not outcome.log and ("label" in held or not held):
        if outcome.model_dump(exclude_defaults=True):
            raise InputError(
                "[outcome] is for dated outcomes. Name a log as `outcome.log`, or give `labels` "
                "with `person_id` and `time` alone."
            )
        has_history = any("time" in tables[n].columns for n in tables.tables if n != "labels")
        is_given = "time" in held and has_history and job.method == "auto"
        return Question(kind="given", horizon_days=job.horizon.days) if is_given else None
    usual_away = PAPER_AWAY_DAYS if job.method == "paper" and not outcome.log else 0
    return Question(
        source=source,
        where=outcome.where,
        kind=outcome.kind or "repeats",
        horizon_days=job.horizon.days,
        active_days=(outcome.active or ACTIVE_HORIZONS * job.horizon).days,
        away_days=outcome.away.days if outcome.away else usual_away,
    )


def read_outcomes(tables: Tables, question: Question) -> pl.DataFrame:
    """The `person_id` and `time` of each outcome."""
    table = tables[question.source]
    rows = replace(table, spellings=None).scan(as_written=True)
    columns = {
        column_key(name): name for name in table.columns if name not in ("person_id", "time")
    }
    for name, values in question.where.items():
        if column_key(name) not in columns:
            raise InputError(
                f"outcome.where: {table.source} has no usable column '{name}'. It has: "
                f"{', '.join(columns.values()) or 'none'}."
            )
        rows = rows.filter(_is_among(pl.col(columns[column_key(name)]), pl.Series(values)))
    return rows.select("person_id", "time").drop_nulls().collect()


def label_cutoffs(
    outcomes: pl.DataFrame, queries: pl.DataFrame, question: Question
) -> pl.DataFrame:
    """A `label` for each query (`person_id`, `cutoff`), or the reason why it is `left_out`.

    The horizon starts with the cut-off day, and the caller sees to it that `outcomes`
    (`person_id`, `time`) covers it. `left_out` rests on earlier days alone, so it also says whom
    to score.
    """
    kind, horizon_days, active_days = question.kind, question.horizon_days, question.active_days
    days = outcomes.select("person_id", day=find_local_days(outcomes["time"])).unique().sort("day")
    rows = queries.select("person_id", "cutoff").with_row_index().sort("cutoff")
    for name in ("last", "next"):
        rows = rows.join_asof(
            days.rename({"day": name}),
            left_on="cutoff",
            right_on=name,
            by="person_id",
            strategy="forward" if name == "next" else "backward",
            allow_exact_matches=name == "next",
            check_sortedness=False,
        )
    since = (pl.col("cutoff") - pl.col("last")).dt.total_days()
    follows = ((pl.col("next") - pl.col("cutoff")).dt.total_days() < horizon_days).fill_null(False)
    is_active = (since <= active_days).fill_null(False)
    left_out = (
        pl.when(pl.lit(kind == "once") & since.is_not_null())
        .then(pl.lit(HAPPENED))
        .when(pl.lit(kind == "silence") & ~is_active)
        .then(pl.lit(INACTIVE))
        .when(since <= question.away_days)
        .then(pl.lit(AWAY))
    )
    label = pl.when(left_out.is_null()).then(~follows if kind == "silence" else follows)
    return rows.sort("index").select(label=label, left_out=left_out)


def _find_log(tables: Tables, name: str) -> str:
    logs = {name_input(log): log for log in tables.tables if is_log(log)}
    if name_input(name) not in logs:
        raise InputError(f"outcome.log: the job has no log '{name}'. {suggest(name, list(logs))}")
    return logs[name_input(name)]


def _is_among(stored: pl.Expr, values: pl.Series) -> pl.Expr:
    """Whether a stored value is one of these, as text, as a number or as a hash."""
    values = values.str.strip_chars().str.to_lowercase()
    hashes = (text.hash_text, text.hash_categories, text.hash_hosts)
    spellings = pl.concat([values, *(hash_values(values) for hash_values in hashes)])
    numbers = values.cast(pl.Float64, strict=False).drop_nulls()
    is_number = stored.cast(pl.Float64, strict=False).is_in(numbers.implode())
    return stored.cast(pl.String).str.to_lowercase().is_in(spellings.implode()) | is_number
