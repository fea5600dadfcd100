"""The features that any log or table gives, as they stood at each row's cut-off."""

from datetime import date

import polars as pl
from pydantic import BaseModel

from wayfolk.jobs.outbound import RECORDS, OutboundJob, is_log
from wayfolk.storage.artifacts import Artifact
from wayfolk.storage.tables import Tables
from wayfolk.tasks.desensitize.text import HASHED
from wayfolk.tasks.features.logs import build_log_features
from wayfolk.tasks.features.plans import (
    MAX_FEATURES,
    Feature,
    LogPlan,
    LogProfile,
    plan_log,
    profile_log,
)
from wayfolk.tasks.features.snapshots import build_snapshot_features
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.labels import Question, name_input, read_outcomes

PAST = "past outcomes"  # the outcome's own rows as a log, where they are not a whole one
ALL_FEATURES, FEWEST_FEATURES = 400, 40  # for all logs together, and for each
_MEASURED = {
    "calls": ["direction", "kind", "duration_s"],
    "web": ["bytes", "duration_s"],
    "events": ["category", "value"],
}
_COUNTED = {"calls": ["peer"], "web": ["host"]}  # whose values get no features of their own


class History(BaseModel):
    """By input, the features of each log and table."""

    logs: dict[str, LogPlan] = {}
    tables: dict[str, list[Feature]] = {}
    lookback_days: int | None = None

    @property
    def features(self) -> list[Feature]:
        listed = [*(log.features for log in self.logs.values()), *self.tables.values()]
        return [feature for features in listed for feature in features]


class Profiles(Artifact):
    logs: dict[str, LogProfile]


@cached_task(version=2)
def profile_logs(shard: Tables, before: date, question: Question | None, method: str) -> Profiles:
    """What each log holds before a day. `paper` has its own features for the logs that it knows."""
    names = [name for name in shard.tables if is_log(name)]
    if method == "paper":
        names = [name for name in names if name not in RECORDS]
    elif question and question.kind in ("repeats", "silence"):
        names += [PAST] if question.where or question.source not in names else []
    profiles = {name: profile_log(read_log(shard, name, question), before) for name in names}
    return Profiles(logs=profiles)


def plan_logs(profiles: list[Profiles], job: OutboundJob) -> dict[str, LogPlan]:
    shards = [one.logs for one in profiles]
    names = list(shards[0]) if shards else []
    each = min(max(ALL_FEATURES // max(len(names), 1), FEWEST_FEATURES), MAX_FEATURES)
    settings = job.horizon.days, job.history_days, each, job.allow_sensitive
    return {
        name: plan_log(name_input(name), [shard[name] for shard in shards], *settings)
        for name in names
    }


def read_log(
    shard: Tables, name: str, question: Question | None, columns: list[str] | None = None
) -> pl.DataFrame:
    """A log's rows, with these `columns` or else all that can give features."""
    if question and name == PAST:
        return read_outcomes(shard, question).unique()
    table = shard[name]
    counted = [column for column in _COUNTED.get(name, []) if column in table.columns]
    measured = [column for column in _MEASURED.get(name, table.others) if column in table.columns]
    rows = table.scan().select("person_id", "time", *measured, *counted)
    rows = rows.with_columns((HASHED + pl.col(column)).alias(column) for column in counted)
    return (rows if columns is None else rows.select("person_id", "time", *columns)).collect()


def build_history(
    shard: Tables, history: History, question: Question | None, queries: pl.DataFrame
) -> list[pl.Series]:
    """A column for each feature, with a value for each query (`person_id`, `cutoff`)."""
    columns: list[pl.Series] = []
    for name, plan in history.logs.items():
        rows = read_log(shard, name, question, plan.columns)
        columns.extend(build_log_features(rows, plan, queries))
    for name, features in history.tables.items():
        rows = shard[name].read()
        columns.extend(build_snapshot_features(rows, features, queries, history.lookback_days))
    return columns
