"""The node that settles which features a model has."""

from datetime import date, timedelta
from typing import Any

import polars as pl
from pydantic import BaseModel

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.schemas import fold_header
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features import plans
from wayfolk.tasks.features.catalogue import (
    Feature,
    list_features,
)
from wayfolk.tasks.features.snapshots import CHANGES, plan_snapshots
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound import cutoffs
from wayfolk.tasks.outbound.coverage import (
    Coverage,
    count_days,
    count_newcomers,
    list_about_people,
    list_partial,
    refuse_doubled,
)
from wayfolk.tasks.outbound.history import History, Profiles, plan_logs
from wayfolk.tasks.outbound.labels import Question, name_input
from wayfolk.tasks.outbound.periods import Periods
from wayfolk.tasks.outbound.reference_lists import (
    LIST_OF_TOPIC,
    list_categories,
    read_lists,
    warn_of_lists,
)
from wayfolk.tasks.outbound.timing import Timing
from wayfolk.tasks.results import Notes, Result

MOST_WINDOWS = 32  # cut-offs, for each of which calls, web visits and stays are read again
SEX = ("sex", "gender", "性别")


class Plan(BaseModel):
    """What to build. A model keeps its plan, and scoring changes only the periods."""

    inputs: list[str]  # those that features come from
    columns: list[str]  # of `people`
    features: list[Feature]  # of calls, web visits, stays and events, within `periods.days`
    history: History = History()
    question: Question | None = None  # where outcomes have dates
    is_over_time: bool = False  # whether everyone who is known has a row, at many cut-offs
    needs_record: bool = False  # whether being in `people` is not enough to count as known
    periods: Periods
    starts: dict[str, date] = {}  # the first day of each log whose whole history counts
    withheld: list[str] = []  # the columns whose values no reason may show
    dates: list[str] = []  # the `columns` that count the days since a date

    @property
    def _built(self) -> list[Feature | plans.Feature]:
        return [*self.features, *self.history.features]

    @property
    def names(self) -> list[str]:
        return [*self.columns, *(one.name for one in self._built)]

    @property
    def supplied(self) -> list[str]:
        """The features that are a column of the user's, and so may be a leak."""
        taken = [one.name for one in self.history.features if one.measure in ("value", "since")]
        return self.columns + taken

    @property
    def has_records(self) -> bool:
        return bool(self.features or self.history.logs)

    @property
    def descriptions(self) -> dict[str, str]:
        """The features in words. Any other column of `people` speaks for itself."""
        words = {one.name: one.description for one in self._built}
        return words | {name: f"days since {name} (negative: until)" for name in self.dates}

    @property
    def groups(self) -> dict[str, str]:
        """Features of one group measure the same records, and so give the same reason."""
        topics = {one.name: f"{one.topic} {one.category}" for one in self.features}
        return topics | {one.name: one.group for one in self.history.features}


class Planned(Result):
    """A run's plan, and the three reference lists."""

    plan: Plan
    host_keys: pl.DataFrame
    service_numbers: pl.DataFrame
    key_cells: pl.DataFrame


@cached_task(version=2)
def plan_training(
    timing: Timing,
    coverage: list[Coverage],
    profiles: list[Profiles],
    tables: Tables,
    job: OutboundJob,
    static: dict[str, bool | list[str]],
) -> Planned:
    """Choose the features."""
    question, periods, lists = timing.question, timing.periods, read_lists(tables, job)
    is_over_time = question is not None and job.method == "auto"
    names = [name for name in list_about_people(tables) if name.startswith("tables.")]
    refuse_doubled(coverage, tables, [*names, "people"] if is_over_time else names)
    # Who is missing from today's export has often left, so even an empty age could tell of it.
    partial = list_partial(coverage, tables) if is_over_time else []
    usable = {
        name: _choose_columns(tables, name, static[name], question, name in partial)
        for name in tables.only("people", *names).tables
    }
    if job.method == "paper" and periods.days:
        job = job.model_copy(update={"lookback": timedelta(periods.days)})
    history = History(
        logs=plan_logs(profiles, job),
        tables={name: _plan_table(coverage, tables, name, usable[name], timing) for name in names},
        lookback_days=job.history_days,
    )
    columns = usable.get("people", [])
    if is_over_time and columns:
        changes = _plan_table(coverage, tables, "people", columns, timing)
        history.tables["people"] = [one for one in changes if one.measure in CHANGES]
    if "people" in tables and {"age", "birth_date"} & set(tables["people"].columns):
        is_static = bool({"age", "birthdate"} & set(map(fold_header, job.static)))
        columns = ["age", *columns] if is_static or "people" not in partial else columns
    needs_labels = is_over_time and question is not None and question.kind != "given"
    inputs = [name for name in list_about_people(tables) if name != "labels" or needs_labels]
    whole = [name for name in inputs if name in history.logs or name == "labels"]
    newcomers = count_newcomers(coverage, periods.labelled[0]) if needs_labels else 0
    plan = Plan(
        inputs=inputs + list(tables.only(*LIST_OF_TOPIC.values()).tables),
        columns=columns,
        dates=[name for name in columns if tables["people"].others.get(name) == "date"],
        features=_list_special_features(tables, job, timing, lists),
        history=history,
        question=question,
        is_over_time=is_over_time,
        needs_record=newcomers > 0,
        periods=periods,
        starts={name: count_days(coverage, name)["day"][0] for name in whole},
    )
    if needs_labels:
        shares = cutoffs.share_rows(coverage, periods, job, len(plan.names))
        plan.periods = periods.model_copy(update={"shares": shares})
    unsafe = {name: sorted(tables[name].others.keys() - set(usable[name])) for name in usable}
    findings = _list_findings(tables, job, unsafe)
    if "people" in partial:
        findings.append(
            f"{tables['people'].source} has no dates and lacks people who have records. Who is "
            "missing may tell of the outcome, so age and sex too are used only if they are in "
            "`static`."
        )
    if newcomers:
        findings.append(
            f"{tables['people'].source} has no dates, and {newcomers:,} of its people have their "
            "first record after a cut-off. So a person counts only from their first record. Give "
            "`people` a `time` to say since when each was known."
        )
    if periods.days and len(periods.cutoffs) > MOST_WINDOWS:
        findings.append(
            f"The labels have over {MOST_WINDOWS} different days, so calls, web visits and "
            "signalling give only the features of any log. Round their `time` to weeks or months "
            "for those of peers, sites and stays."
        )
    notes = Notes(alerts=warn_of_lists(tables, job), findings=findings)
    return Planned(plan=plan, notes=_describe_plan(plan) + timing.notes + notes, **lists)


def _list_special_features(
    tables: Tables, job: OutboundJob, timing: Timing, lists: dict[str, Any]
) -> list[Feature]:
    """Those of calls, web visits and stays. For `auto`, events have all that any log has."""
    periods = timing.periods
    if not periods.days or len(periods.cutoffs) > MOST_WINDOWS:
        return []
    subjects = list(tables.only("web", "calls").tables)
    subjects += ["events"] if "events" in tables and job.method == "paper" else []
    subjects += ["stays"] if "signalling" in tables or "key_cells" in tables else []
    return list_features(subjects, list_categories(lists), job.method)


def _plan_table(
    coverage: list[Coverage], tables: Tables, name: str, columns: list[str], timing: Timing
) -> list[plans.Feature]:
    table, end = tables[name], timing.last_trained
    schema = table.scan().collect_schema()
    if "time" in schema and end and (first := count_days(coverage, name)["day"][0]) >= end:
        raise InputError(
            f"{table.source}: its first date, {first}, is not before any cut-off of training, the "
            f"last of which is {end}. Add earlier ones; or if it is true at every cut-off, ignore "
            f"its time and set `static`{'' if name == 'people' else f' under [inputs.{name}]'}."
        )
    used = {column: schema[column] for column in schema if column in (*columns, "time")}
    return plan_snapshots(name_input(name), used)


def _describe_plan(plan: Plan) -> Notes:
    """In plain words: what is predicted, for whom, from which cut-offs and how far back."""
    if not (plan.question and plan.is_over_time):
        return Notes()
    periods, lookback = plan.periods, plan.history.lookback_days
    trained = periods.trained
    several = f"{len(trained)} cut-offs from {trained[0]} to {trained[-1]}"
    subject = (
        f"{plan.question.describe()} It learnt from "
        f"{several if trained[1:] else f'the cut-off {trained[0]}'}, looking back over "
        f"{f'{lookback} days' if lookback else 'all the history'}"
        + (f", and was tested on {periods.test}." if periods.test else ".")
    )
    metrics = {"outcome": plan.question.kind, "cutoffs": periods.labelled}
    return Notes(subject=subject, metrics=metrics)


def _choose_columns(
    tables: Tables, name: str, static: bool | list[str], question: Question | None, is_partial: bool
) -> list[str]:
    """A table's columns that cannot tell of the outcome itself."""
    table, key = tables[name], "static" if name == "people" else f"[inputs.{name}] static"
    columns = sorted(table.others, key=fold_header)
    listed = set() if isinstance(static, bool) else set(map(fold_header, static))
    if unknown := listed - set(map(fold_header, [*columns, "age", "birth_date"])):
        raise InputError(
            f"{key}: {table.source} has no usable column '{min(unknown)}'. It has: "
            f"{', '.join(columns)}."
        )
    if static is True or not question or "time" in table.columns:
        return columns
    listed |= set() if is_partial else {*SEX, "age"}
    usable = [column for column in columns if fold_header(column) in listed]
    if not usable and name != "people":
        raise InputError(
            f"{table.source} has no `time`, so it may tell of what happened after a cut-off, and "
            f"no cut-off may use it. Map `columns.time` under [inputs.{name}], or set `static` "
            "there: true, or the columns that are true at every cut-off."
        )
    return usable


def _list_findings(tables: Tables, job: OutboundJob, unsafe: dict[str, list[str]]) -> list[str]:
    findings = [
        f"These columns of {name_input(name)} have no date and may have changed since a cut-off, "
        f"so they were left out: {', '.join(columns)}. List under `static` those that the outcome "
        "cannot change."
        for name, columns in unsafe.items()
        if columns
    ]
    if "calls" in tables and not job.region:
        findings.append(
            "The job has no `region`, so no call is known to be international, and the starter "
            "list of service numbers is not used."
        )
    return findings
