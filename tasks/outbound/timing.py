"""The node that settles what a training run asks, and at which cut-offs."""

from datetime import date

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound import cutoffs
from wayfolk.tasks.outbound.coverage import (
    Coverage,
    list_logs,
)
from wayfolk.tasks.outbound.labels import Question, name_input
from wayfolk.tasks.outbound.periods import Periods, plan_periods
from wayfolk.tasks.results import Notes, Result


class Timing(Result):
    """What is asked, and when."""

    question: Question | None = None
    periods: Periods

    @property
    def last_trained(self) -> date | None:
        """The last cut-off that is learnt from. The paper's method has one, and then its test."""
        periods = self.periods
        is_given = self.question and self.question.kind == "given"
        return (
            max(periods.trained) if periods.test or is_given else min(periods.cutoffs, default=None)
        )

    @property
    def training_end(self) -> date | None:
        """Only records before this day may have a say in which features there are."""
        return self.periods.test or self.last_trained


@cached_task(version=1)
def plan_timing(
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    as_of: date | None,
    question: Question | None,
) -> Timing:
    """Check that the inputs fit together, and choose the cut-offs."""
    _refuse_misfits(tables, question)
    if question and question.kind != "given":
        _refuse_no_outcome(coverage, tables, question)
    if not question or job.method == "paper":
        periods, findings = plan_periods(coverage, tables, job, as_of, question)
        return Timing(question=question, periods=periods, notes=Notes(findings=findings))
    alerts = cutoffs.warn_of_stopped(coverage, tables, job, as_of, question)
    periods, findings = cutoffs.plan_cutoffs(coverage, tables, job, as_of, question)
    repeats = [one.first_repeat for one in coverage if one.first_repeat]
    if (
        question.kind == "repeats"
        and not job.outcome.kind
        and min(repeats, default=date.max) >= max(periods.cutoffs)
    ):
        question = question.model_copy(update={"kind": "once"})
    return Timing(question=question, periods=periods, notes=Notes(alerts=alerts, findings=findings))


def _refuse_misfits(tables: Tables, question: Question | None) -> None:
    held, logs = tables["people"].columns if "people" in tables else [], list_logs(tables)
    source = tables["people" if held else logs[0]].source
    if not question and "labels" not in tables and "label" not in held:
        others = ", ".join(list(tables["people"].others)[:60]) if held else ""
        raise InputError(
            f"{source}: no column for 'label', and the job has no `labels` input."
            + (f" The file has: {others}.\n" if others else "\n")
            + 'Name it in the job file:  [inputs.people]  columns.label = "..."'
            + (
                f'\nOr name a log of the outcome:  [outcome]  log = "{name_input(logs[0])}"'
                if logs
                else ""
            )
        )
    if not question and "labels" not in tables and "time" in held and logs:
        raise InputError(
            f"{source}: its labels have times of their own, so records made after them would leak "
            "into the features. Give `person_id`, `time` and `label` as the `labels` input, or "
            "ignore the time column and set `cutoff`."
        )
    if question and not any(
        "time" in tables[name].columns for name in tables.tables if name != "labels"
    ):
        raise InputError(
            f"{tables['labels'].source} has dated outcomes, but nothing else has dates. Add a log, "
            "give `people` a `time`, or map `columns.label`."
        )


def _refuse_no_outcome(coverage: list[Coverage], tables: Tables, question: Question) -> None:
    if not sum(one.outcomes for one in coverage):
        raise InputError(
            f"outcome.where matches no row of {tables[question.source].source}. Check the values "
            f"of {' and '.join(question.where)}: each must be a whole cell, in any letter case."
        )
