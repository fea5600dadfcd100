"""What makes a flow, and the wiring that all share: how a run starts, is tested and ends."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from pydantic import Field

from wayfolk.errors import InputError
from wayfolk.migrations import models as migrations
from wayfolk.storage.history import PastRun, link_report
from wayfolk.storage.tables import Tables
from wayfolk.storage.versions import Versions
from wayfolk.tasks import backtest, promotion
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.desensitize.spellings import find_shared_text, with_spellings
from wayfolk.tasks.drift import measure_drift
from wayfolk.tasks.inputs import Reader, read_inputs
from wayfolk.tasks.node import announce, find_flow_run, in_this_process, stop_if_cancelled
from wayfolk.tasks.publish.out_folder import check_out_files
from wayfolk.tasks.publish.output import (
    publish,
    send_scores,
    show_progress,
    show_results,
    store_model,
)
from wayfolk.tasks.publish.own_ids import find_own_ids
from wayfolk.tasks.publish.result import Details, RunResult
from wayfolk.tasks.publish.tracking import check_tracking, log_to_mlflow
from wayfolk.tasks.results import Model, Result, Results
from wayfolk.tasks.runs import AnyJob, Kind, Run, Version, open_run, with_model

if TYPE_CHECKING:
    from prefect import Flow

AsOf = Annotated[date | None, Field(description="The date that the run is about.")]
Out = Annotated[
    Path | None, Field(description="A folder for a copy of the output. It may hold `{date}`.")
]
Reveal = Annotated[bool, Field(description="Put real ids into the scores in `out`.")]
Promote = Annotated[bool, Field(description="Put the new model version to use at once.")]
Which = Annotated[str | None, Field(description="The model version. By default, the one in use.")]

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass(frozen=True)
class Contender(Generic[AnyJob, AnyModel]):
    """A model in a retrain's test, with the inputs as it reads them."""

    run: Run[AnyJob]
    tables: Tables
    model: AnyModel


@dataclass(frozen=True)
class FlowDefinition(Generic[AnyJob, AnyModel]):
    """A flow's own stages, from which its three Prefect flows are made.

    `train` and `score` wire the tasks between the tables and publishing. For `wayfolk evaluate`,
    `outcomes` sets a past run's scores beside what happened, and `judge` reports on those that are
    new to the model. For a retrain's test, `losses` takes the model in use and the new one.
    `prepare` is the part of `train` before anything is learnt, which `wayfolk check` runs too.
    """

    job: type[AnyJob]
    model: type[AnyModel]
    train: Callable[[Run[AnyJob], Tables], Results]
    score: Callable[[Run[AnyJob], Tables, AnyModel], Results]
    outcomes: Callable[[Run[AnyJob], Tables, PastScores], Outcomes] | None = None
    judge: Callable[[Outcomes, date], Result] | None = None
    losses: (
        Callable[[Contender[AnyJob, AnyModel], Contender[AnyJob, AnyModel]], Outcomes] | None
    ) = None
    prepare: Callable[[Run[AnyJob], Tables], Sequence[Result]] | None = None

    @functools.cached_property
    def training_flow(self) -> "Flow[..., RunResult]":
        def train(
            job: Any,
            as_of: AsOf = None,
            out: Out = None,
            reveal: Reveal = False,
            promote: Promote = False,
        ) -> RunResult:
            run, tables = read_tables(start_run(job, as_of, out, reveal))
            results = self.train(run, tables)
            if not isinstance(model := results.model, self.model):
                return _publish(run, tables, results, None)
            test = None if promote else self._test_retrain(Contender(run, tables, model))
            results = replace(results, parts=[*results.parts, test]) if test else results
            with Versions(job.name).drafting() as draft:
                store_model(run, tables, results, draft)
                takes_over = promotion.will_take_over(job.name, model, promote, test)
                return _publish(run, tables, results, draft.name, draft, takes_over)

        name = self.job.model_fields["flow"].default
        return self._as_flow(train, name, self.train.__doc__)

    @functools.cached_property
    def scoring_flow(self) -> "Flow[..., RunResult]":
        def score(
            job: Any,
            as_of: AsOf = None,
            out: Out = None,
            model: Which = None,
            reveal: Reveal = False,
        ) -> RunResult:
            run, tables = read_tables(
                with_model(start_run(job, as_of, out, reveal, "score"), model)
            )
            assert run.version
            results = self.score(run, tables, self.model.open(run.version.folder))
            parts = [run.version, *results.parts, measure_drift(results.scores, run.version)]
            return _publish(run, tables, replace(results, parts=parts), run.version.name)

        return self._as_flow(score, "score", self.score.__doc__)

    @functools.cached_property
    def evaluation_flow(self) -> "Flow[..., RunResult]":
        def evaluate(
            job: Any,
            as_of: AsOf = None,
            folder: Path | None = None,
            until: AsOf = None,
            out: Out = None,
        ) -> RunResult:
            if not (self.outcomes and self.judge):
                raise InputError(f"The flow {job.flow} does not say how its scores are judged.")
            past = backtest.find_past_run(job.name, as_of, folder)
            announce(f"Evaluating {past.folder}")
            now, tables = read_tables(start_run(job, until, out, False, "evaluate"))
            run = replace(now, as_of=past.as_of)
            version = Version.find(job.name, past.record["model_version"])
            outcomes = self.outcomes(run, tables, backtest.read_past_scores(past))
            new = _keep_new(outcomes, version, now.label_day or as_of or _find_label_day(past))
            backtest.refuse_nothing_new(new)
            parts = [self.judge(new, past.as_of), new, backtest.describe_past_run(past)]
            return _publish(run, tables, Results(parts), version.name)

        return self._as_flow(evaluate, "evaluate", "Set a past run's scores against the outcomes.")

    def find_flow(self, name: str) -> "Flow[..., RunResult]":
        """As a module's `__getattr__`, it makes the flows, and imports Prefect, only on demand."""
        if name == "score":
            return self.scoring_flow
        if name == self.job.model_fields["flow"].default.replace("-", "_"):
            return self.training_flow
        raise AttributeError(f"module '{self.train.__module__}' has no attribute '{name}'")

    def _test_retrain(self, new: Contender[AnyJob, AnyModel]) -> promotion.RetrainTest | None:
        """On a schedule, set the new model against the one in use."""
        job = new.run.job
        if not (new.run.due and (in_use := Versions(job.name).promoted())):
            return None
        losses: Outcomes | str = "The flow does not say how."
        try:
            if self.losses:
                run, tables = read_tables(with_model(new.run, in_use))
                assert run.version
                champion = Contender(run, tables, self.model.open(run.version.folder))
                losses = _keep_new(
                    self.losses(champion, new), Version.find(job.name, in_use), new.run.day
                )
        except InputError as error:  # such as columns that the model in use needs and that are gone
            losses = str(error)
        return promotion.judge_retrain(losses, in_use, new.model.leaks, job.schedule.min_test_rows)

    def _as_flow(self, body: Any, name: str, description: str | None) -> "Flow[..., RunResult]":
        """Prefect checks a job by its class, and imports a flow by name."""
        from wayfolk.flows.runners import as_flow

        body.__module__, body.__doc__ = self.train.__module__, description
        body.__name__ = body.__qualname__ = name.replace("-", "_")
        body.__annotations__["job"] = self.job
        return as_flow(body, name)


def start_run(
    job: AnyJob, as_of: date | None, out: Path | None, reveal: bool, kind: Kind = "run"
) -> Run[AnyJob]:
    """Open the workspace and check the run's settings. A schedule gives the run its date."""
    show_progress(0, "Reading the inputs")
    started = find_flow_run()
    due = started.expected_start_time if started and started.auto_scheduled else None
    run = replace(open_run(job, as_of, out, reveal, due), kind=kind)
    check_out_files(run)
    check_tracking(job)
    return run


def read_tables(run: Run[AnyJob], read: Reader | None = None) -> tuple[Run[AnyJob], Tables]:
    """Read the inputs, with their text spelt out as this run or its model has it."""
    with in_this_process() if run.job.has_frames else nullcontext():
        tables, sources = read_inputs(run, read)
    if run.version:
        run = replace(run, version=migrations.upgrade(run.version, tables, sources))
    with_text = sources.select_with_text(tables)
    spellings = run.version or find_shared_text(with_text, sources, run.job.allow_sensitive)
    show_progress(30, "Training" if run.kind == "run" else "Scoring")
    alerts = tables.alerts + (spellings.notes.alerts if run.kind == "run" else [])
    return run, replace(with_spellings(tables, with_text, spellings), alerts=alerts)


def _keep_new(outcomes: Outcomes, version: Version, labelled_on: date | None) -> Outcomes:
    model = migrations.open_learnt(version)
    return backtest.keep_new_outcomes(outcomes, model, version.as_of, labelled_on)


def _find_label_day(past: PastRun) -> date | None:
    return past.as_of if past.record.get("is_dated") else None


def _publish(
    run: Run,
    tables: Tables,
    results: Results,
    version: str | None,
    draft: Path | None = None,
    takes_over: bool = False,
) -> RunResult:
    from wayfolk.deployments.embedded import serves_reports

    show_progress(90, "Writing the output")
    stop_if_cancelled()
    result = publish(run, tables, results, version)
    with ExitStack() as afterwards:
        if draft:
            afterwards.enter_context(promotion.keeping_version(run.job.name, draft, takes_over))
        if run.job.output.postgres and not run.is_trial:
            send_scores(run, results, version, takes_over)
        link = link_report(result.own_folder) if serves_reports() else None
        show_results(run.job.name, result, results, link)
        show_progress(100, "Done")
    if run.job.output.mlflow:
        log_to_mlflow(run, result)
    if run.kind != "evaluate":
        promotion.announce_waiting(run.job.name)
    details = Details(find_own_ids(run), results.features, results.importances)
    return replace(result, details=details)
