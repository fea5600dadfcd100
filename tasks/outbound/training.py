"""What `outbound` adds to the shared split and stack: candidates, the paper's settings, a plan."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.baselines import Timed, regress_on_logs, run_timed
from wayfolk.models.outbound.comparisons import run_comparisons
from wayfolk.models.stacking import PAPER_LEARNERS, Stack, ThreeLevelStack
from wayfolk.models.tuning import list_learners_over_time
from wayfolk.storage.tables import Tables
from wayfolk.tasks import splitting
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.evaluation import Baselines
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.history import PAST
from wayfolk.tasks.outbound.labels import find_labels
from wayfolk.tasks.outbound.planning import Plan, Planned
from wayfolk.tasks.people import settle_labels
from wayfolk.tasks.results import Notes
from wayfolk.tasks.splitting import TEST, TRAINING, Features, Split, SplitSettings
from wayfolk.tasks.stacking import FittedStack, StackModel

FOLDS_OVER_TIME = 3
FEW_SUPPLIED = 0.1  # of the features
MAX_LOST, MIN_SAVED = 0.01, 0.1  # shares of positives and of rows, for auto to filter candidates


class OutboundSplit(Split):
    candidates_only: bool
    baselines: dict[str, list[str]]  # the features of each plain model of a log
    passed_over: pl.LazyFrame  # as `Model.learnt`: the filter was chosen on their labels too


class OutboundModel(StackModel):
    plan: Plan
    candidates_only: bool
    needs: list[str] = []  # as `Version.needs`
    keeps_case: bool = False  # format 1 gives the text in its reasons in lower case

    @property
    def recalls(self) -> bool:
        """Whether a row that equals one of training's asks the same question.

        With dated outcomes it is about another horizon, unless they run ahead of the logs.
        """
        plan = self.plan
        is_learnt = plan.is_over_time and plan.periods.scored in plan.periods.labelled
        return is_learnt or not plan.question


@cached_task(version=2)
def split_people(
    shards: list[Features], planned: Planned, tables: Tables, job: OutboundJob
) -> OutboundSplit:
    """The shared split of the labelled adults, narrowed to the candidates where that pays."""
    plan, labels = planned.plan, find_labels(tables, planned.plan.question)
    question, test = plan.question, plan.periods.test
    positive = job.positive if not question or question.kind == "given" else None
    settings = SplitSettings(labels.source, positive, job.test_share, job.fold_count, job.seed)
    settings = replace(settings, by_time=not plan.is_over_time, has_ids=not labels.is_numbered)
    rows = pl.concat(shard.rows for shard in shards).drop_nulls("_label").collect()
    rows = settle_labels(rows, labels.source, positive).filter(~pl.col("_is_minor"))
    if test:
        rows = splitting.assign_periods(rows, test, job.horizon.days)
        _refuse_constant_outcome(rows, labels.source, job)
        rows = splitting.group_rows(rows, plan.names, settings)
    else:
        rows, by = splitting.assign_sides(rows, plan.names, settings)
    is_filtered, findings = _decide_filter(rows, plan, job)
    is_kept = pl.col("_is_candidate") | (not is_filtered)
    split = splitting.make_split(rows.filter(is_kept), plan.names, "time" if test else by, settings)
    others = list_learnt(rows.filter(~is_kept).drop("_fingerprint"), "person_id")
    if idle := [name for name in plan.columns if name not in split.columns]:
        findings.append(
            f"These columns are constant or repeat another, and were left out: {', '.join(idle)}."
        )
    notes = split.notes + Notes(findings=findings, metrics={"candidates_only": is_filtered})
    return OutboundSplit(
        **split.fields(notes=notes),
        candidates_only=is_filtered,
        passed_over=others,
        baselines=_list_plain_models(plan, split.columns),
    )


def make_stack(job: OutboundJob, n_features: int, plan: Plan, split: Split) -> Stack:
    """The unfitted stack. Where nearly all features are of logs, its learners need no trial."""
    settings: dict[str, Any] = {"criterion": job.criterion, "seed": job.seed}
    if job.method == "paper":
        return ThreeLevelStack(n_features, folds=job.fold_count, **settings)
    is_of_logs = plan.is_over_time and len(plan.supplied) <= FEW_SUPPLIED * len(plan.names)
    if not is_of_logs or job.effort == "thorough":
        return Stack(n_features=n_features, folds=job.fold_count, **settings)
    rows = split.rows.filter(_side=TRAINING).select(pl.len()).collect().item()
    learners = list_learners_over_time(rows, n_features)
    return Stack(learners, n_features=n_features, folds=job.folds or FOLDS_OVER_TIME, **settings)


def list_baselines(job: OutboundJob) -> list[Baselines]:
    return [compare_with_recency, *([compare_as_published] if job.method == "paper" else [])]


def compare_with_recency(split: Split, fitted: FittedStack) -> dict[str, Timed]:
    """Logistic regression on recency alone, and on recency, frequency and value."""
    assert isinstance(split, OutboundSplit)
    if not split.baselines:
        return {}
    training, test = split.examples(TRAINING), split.examples(TEST)
    return run_timed(
        {
            name: partial(
                regress_on_logs, training.features[used], training.labels, test.features[used]
            )
            for name, used in split.baselines.items()
        }
    )


def compare_as_published(split: Split, fitted: FittedStack) -> dict[str, Timed]:
    """The paper's 21 single models, two-level stacks and votes."""
    training, test, stack = split.examples(TRAINING), split.examples(TEST), fitted.estimator
    assert isinstance(stack, ThreeLevelStack)
    first = fitted.out_of_fold.select(PAPER_LEARNERS).to_numpy()
    return run_comparisons(stack, training.features, training.labels, first, test.features)


@cached_task(version=2)
def complete_model(model: StackModel, planned: Planned, split: OutboundSplit) -> OutboundModel:
    """The stack, with what scoring needs to build its features."""
    plan = planned.plan
    # A label at a cut-off tells of the whole horizon after it.
    told_until = pl.col("_time") + pl.duration(days=plan.periods.reach)
    learnt = pl.concat([model.learnt, split.passed_over]).with_columns(told_until)
    fields = model.fields(learnt=learnt)
    return OutboundModel(
        **fields,
        plan=plan,
        candidates_only=split.candidates_only,
        needs=[name for name in plan.inputs if name == "labels"],
        keeps_case=True,
    )


def _list_plain_models(plan: Plan, usable: list[str]) -> dict[str, list[str]]:
    """Recency is that of the outcome's own past, or where it has none, of the first log."""
    logs, source = plan.history.logs, plan.question and plan.question.source
    ordered = sorted(logs, key=lambda name: (name != PAST, name != source))
    plain = [
        one
        for name in ordered
        for one in logs[name].features
        if one.baseline and one.name in usable
    ]
    models = {
        "recency alone": [one.name for one in plain if one.baseline == "recency"][:1],
        "recency, frequency and value": [one.name for one in plain],
    }
    return {name: used for name, used in models.items() if used}


def _refuse_constant_outcome(rows: pl.DataFrame, source: str, job: OutboundJob) -> None:
    for side, when in ((TRAINING, "training's cut-offs"), (TEST, "the test's cut-off")):
        if (labels := rows.filter(_side=side)["_label"]).n_unique() < 2:
            raise InputError(
                f"{source}: {'everybody' if labels.any() else 'nobody'} has the outcome in the "
                f"{job.horizon.days} days from {when}. Change `horizon`, `outcome.where` or "
                "`outcome.kind`."
            )


def _decide_filter(rows: pl.DataFrame, plan: Plan, job: OutboundJob) -> tuple[bool, list[str]]:
    """Whether to model only candidates. The test's rows have no say."""
    if job.candidates == "never" or not any(one.subject != "events" for one in plan.features):
        return False, []
    training = rows.filter(pl.col("_side") == TRAINING)
    is_candidate, labels = training["_is_candidate"].to_numpy(), training["_label"].to_numpy()
    kept, lost = is_candidate.mean(), (labels & ~is_candidate).sum()
    pays = lost + 1 <= MAX_LOST * labels.sum() and kept <= 1 - MIN_SAVED
    is_filtered = job.candidates == "always" or bool(kept >= 0.5 if job.method == "paper" else pays)
    effect = (
        f"{kept:.0%} of the training people match a reference list, and the others include "
        f"{lost:,} of the {labels.sum():,} positives."
    )
    if is_filtered:
        return True, [
            f"The candidate filter is on: {effect} The test is about candidates; the others "
            "score 0."
        ]
    return False, [f"The candidate filter was skipped: {effect}"]
