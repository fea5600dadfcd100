"""What `outbound` adds to the shared split and stack: candidates, the paper's settings, a plan."""

import polars as pl

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.baselines import Timed
from wayfolk.models.outbound.comparisons import run_comparisons
from wayfolk.models.stacking import PAPER_LEARNERS, Stack, ThreeLevelStack
from wayfolk.storage.tables import Tables
from wayfolk.tasks import splitting
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.evaluation import Baselines
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.labels import find_labels
from wayfolk.tasks.outbound.planning import Plan, Planned
from wayfolk.tasks.people import settle_labels
from wayfolk.tasks.results import Notes
from wayfolk.tasks.splitting import TEST, TRAINING, Features, Split, SplitSettings
from wayfolk.tasks.stacking import FittedStack, StackModel

MAX_LOST, MIN_SAVED = 0.01, 0.1  # shares of positives and of rows, for auto to filter candidates


class OutboundSplit(Split):
    candidates_only: bool
    passed_over: pl.LazyFrame  # as `Model.learnt`: the filter was chosen on their labels too


class OutboundModel(StackModel):
    plan: Plan
    candidates_only: bool


@cached_task(version=1)
def split_people(
    shards: list[Features], planned: Planned, tables: Tables, job: OutboundJob
) -> OutboundSplit:
    """The shared split of the labelled adults, narrowed to the candidates where that pays."""
    plan, labels = planned.plan, find_labels(tables)
    positive = None if plan.has_trips else job.positive
    settings = SplitSettings(
        labels.source, positive, job.test_share, job.fold_count, job.seed, not labels.is_numbered
    )
    rows = pl.concat(shard.rows for shard in shards).drop_nulls("_label").collect()
    rows = settle_labels(rows, labels.source, positive).filter(~pl.col("_is_minor"))
    rows, by = splitting.assign_sides(rows, plan.names, settings)
    is_filtered, findings = _decide_filter(rows, plan, job)
    is_kept = pl.col("_is_candidate") | (not is_filtered)
    split = splitting.make_split(rows.filter(is_kept), plan.names, by, settings)
    others = list_learnt(rows.filter(~is_kept).drop("_fingerprint"), "person_id")
    if idle := [name for name in plan.columns if name not in split.columns]:
        findings.append(
            f"These columns are constant or repeat another, and were left out: {', '.join(idle)}."
        )
    notes = split.notes + Notes(findings=findings, metrics={"candidates_only": is_filtered})
    return OutboundSplit(
        **split.fields(notes=notes), candidates_only=is_filtered, passed_over=others
    )


def make_stack(job: OutboundJob, n_features: int) -> Stack:
    kind = ThreeLevelStack if job.method == "paper" else Stack
    return kind(n_features=n_features, criterion=job.criterion, folds=job.fold_count, seed=job.seed)


def list_baselines(job: OutboundJob) -> list[Baselines]:
    return [compare_as_published] if job.method == "paper" else []


def compare_as_published(split: Split, fitted: FittedStack) -> dict[str, Timed]:
    """The paper's 21 single models, two-level stacks and votes."""
    training, test, stack = split.examples(TRAINING), split.examples(TEST), fitted.estimator
    assert isinstance(stack, ThreeLevelStack)
    first = fitted.out_of_fold.select(PAPER_LEARNERS).to_numpy()
    return run_comparisons(stack, training.features, training.labels, first, test.features)


@cached_task(version=1)
def complete_model(model: StackModel, planned: Planned, split: OutboundSplit) -> OutboundModel:
    """The stack, with what scoring needs to build its features."""
    plan = planned.plan
    # A label at a cut-off tells of the whole horizon after it.
    told_until = pl.col("_time") + pl.duration(days=plan.periods.reach)
    learnt = pl.concat([model.learnt, split.passed_over]).with_columns(told_until)
    fields = model.fields(learnt=learnt)
    return OutboundModel(**fields, plan=plan, candidates_only=split.candidates_only)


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
            f"The candidate filter is on: {effect} The report is about candidates; the others "
            "score 0."
        ]
    return False, [f"The candidate filter was skipped: {effect}"]
