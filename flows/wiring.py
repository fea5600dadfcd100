"""The wiring that all flows share: how a run starts, reads its inputs, scores and ends."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ParamSpec
from uuid import UUID

from prefect import Flow, get_client
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner
from pydantic import Field

from wayfolk.deployments.embedded import call_on_server
from wayfolk.flows.runner import task_runner
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import overrides_inputs
from wayfolk.migrations.models import is_old, withhold_text
from wayfolk.registry import wiring
from wayfolk.storage.history import PastRun
from wayfolk.storage.interruption import noting_signals
from wayfolk.storage.locking import sharing
from wayfolk.storage.masking import mask_paths
from wayfolk.storage.retention import clean_workspace, note_tables
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.storage.versions import Versions
from wayfolk.tasks.artifacts import show_progress, show_results
from wayfolk.tasks.days import check_day_sizes, list_dated, wait_for_files
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.spellings import (
    Sources,
    find_shared_text,
    select_with_text,
    with_spellings,
)
from wayfolk.tasks.drift import measure_drift
from wayfolk.tasks.inputs import desensitize, gather_tables, ingest, list_files
from wayfolk.tasks.node import each, stop_if_cancelled
from wayfolk.tasks.out_folder import check_out_files
from wayfolk.tasks.past import name_past_run, read_past_scores
from wayfolk.tasks.promotion import announce_waiting, hold_rematch, keeping_version, will_take_over
from wayfolk.tasks.publish import RunResult, publish, send_scores, store_model, write_report
from wayfolk.tasks.quality import add_late_rejections
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import AnyJob, Kind, Run, open_run, with_model
from wayfolk.tasks.scrubbing import scrubbed

__all__ = ["Run", "Stored", "Tables", "each", "evaluation_flow", "scoring_flow", "training_flow"]

AsOf = Annotated[date | None, Field(description="The date that the run is about.")]
Out = Annotated[
    Path | None, Field(description="A folder for a copy of the output. It may hold `{date}`.")
]
Reveal = Annotated[bool, Field(description="Put real ids into the scores in `out`.")]
Promote = Annotated[bool, Field(description="Put the new model version to use at once.")]
Model = Annotated[str | None, Field(description="The model version. By default, the one in use.")]

Arguments = ParamSpec("Arguments")
Wiring = Callable[[Run[AnyJob], Tables], list[Stored]]
Wrapper = Callable[[Wiring[AnyJob]], Flow[..., RunResult]]
Hindsight = Callable[[Run[AnyJob], Tables, Stored], Stored]


def training_flow(job_class: type[AnyJob]) -> Wrapper[AnyJob]:
    """Make a flow that reads the inputs, trains as wired, stores the version and publishes."""

    def wrap(wire: Wiring[AnyJob]) -> Flow[..., RunResult]:
        def train(
            job: Any,
            as_of: AsOf = None,
            out: Out = None,
            reveal: Reveal = False,
            promote: Promote = False,
        ) -> RunResult:
            run = start_run(job, as_of, out, reveal)
            run, tables = read_inputs(run)
            stored = wire(run, tables)
            if run.due and not promote:
                stored = hold_rematch(run, tables, stored, wiring(job.flow, "rematch"))
            results = Results(stored)
            with Versions(job.name).drafting() as draft:
                version = store_model(run, tables, results, draft)
                return _publish_run(run, tables, results, version, draft, promote)

        return flow(job_class.model_fields["flow"].default)(
            _name(train, wire.__name__, wire, job_class)
        )

    return wrap


def scoring_flow(job_class: type[AnyJob]) -> Wrapper[AnyJob]:
    """Make the flow `score`, which reads the inputs, scores as wired and publishes."""

    def wrap(wire: Wiring[AnyJob]) -> Flow[..., RunResult]:
        def score(
            job: Any,
            as_of: AsOf = None,
            out: Out = None,
            model: Model = None,
            reveal: Reveal = False,
        ) -> RunResult:
            run, tables = read_inputs(
                with_model(start_run(job, as_of, out, reveal, "score"), model)
            )
            scored = wire(run, tables)
            results = Results([*scored, measure_drift(Results(scored), run.model)])
            return _publish_run(run, tables, results, run.model.value("version")["version"])

        return flow("score")(_name(score, "score", wire, job_class))

    return wrap


def evaluation_flow(hindsight: Hindsight[AnyJob]) -> Flow[..., RunResult]:
    """The flow `evaluate` for one kind of job."""

    def evaluate(job: Job, past: PastRun, until: AsOf = None, out: Out = None) -> RunResult:
        """Set a past run's scores against the outcomes that the job's inputs now hold."""
        now: Any = start_run(job, until, out, False, "evaluate")
        (_, tables), scores = read_inputs(now), read_past_scores(past)
        run = replace(now, as_of=past.as_of)
        judged = Results([hindsight(run, tables, scores), name_past_run(past)])
        return _publish_run(run, tables, judged, past.record["model_version"])

    return flow("evaluate")(evaluate)


class _OwnServerFlow(Flow):
    """A flow whose runs go where a command's would, whichever server Prefect's settings name."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_on_server(functools.partial(super().__call__, *args, **kwargs))

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """What Prefect records of a local run, which it does not read back."""
        return mask_paths(super().serialize_parameters(parameters))

    def with_options(self, **options: Any) -> Any:
        changed = super().with_options(**options)
        changed.__class__ = type(self)
        return changed


def flow(name: str) -> Callable[[Callable[Arguments, RunResult]], Flow[Arguments, RunResult]]:
    """A Prefect flow with a bounded number of workers and no stored result."""

    def decorate(wire: Callable[Arguments, RunResult]) -> Flow[Arguments, RunResult]:
        @functools.wraps(wire)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> RunResult:
            with scrubbed(name), _using_workspace():
                return wire(*args, **kwargs)

        return _OwnServerFlow(guarded, name=name, task_runner=task_runner(), persist_result=False)

    return decorate


def start_run(
    job: AnyJob, as_of: date | None, out: Path | None, reveal: bool, kind: Kind = "run"
) -> Run[AnyJob]:
    """Open the workspace and check the run's settings. A schedule gives the run its date."""
    show_progress(0, "Reading the inputs")
    started = context.flow_run if (context := FlowRunContext.get()) else None
    due = started.expected_start_time if started and started.auto_scheduled else None
    if started and started.deployment_id and not due:
        job, out = _tell_trial(job, out, started.deployment_id)
    run = replace(open_run(job, as_of, out, reveal, due), kind=kind)
    check_out_files(run)
    return run


def read_inputs(run: Run[AnyJob]) -> tuple[Run[AnyJob], Tables]:
    """Ingest and desensitize every file of the job, the opt-outs first."""
    rules, is_dated = Rules.of(run.job), bool(list_dated(run))
    note_tables(run.job.name, run.job.retention_days, {})  # it holds even if the reading fails
    if is_dated:
        wait_for_files(run)
    planned = each(ingest, list_files(run))
    lists = [file for file in planned if file.request.name == "opt_out"]
    others = [file for file in planned if file.request.name != "opt_out"]
    opt_outs = each(desensitize, lists, rules, [])
    parts = opt_outs + each(desensitize, others, rules, opt_outs)
    is_log = [file.request.schema.is_log for file in lists + others]
    note_tables(run.job.name, run.job.retention_days, dict(zip(parts, is_log, strict=True)))
    tables = gather_tables(run, lists + others, parts)
    if is_dated:
        check_day_sizes(run, tables)
    sources = Sources(rules, list(zip(parts, lists + others, strict=True)))
    if run.version and is_old(run.version):
        run = replace(run, version=withhold_text(run.version, tables, sources))
    with_text = select_with_text(tables, sources)
    spellings = run.version or find_shared_text(with_text, sources, run.job.allow_sensitive)
    show_progress(30, "Training" if run.kind == "run" else "Scoring")
    return run, with_spellings(tables, sources, spellings)


def _tell_trial(job: AnyJob, out: Path | None, deployment: UUID) -> tuple[AnyJob, Path | None]:
    """A run with other inputs than its deployment's is a trial, and spares that one's `out`."""
    with get_client(sync_client=True) as client:
        served = client.read_deployment(deployment).parameters
    named = type(job).model_validate(served.get("job", job))
    given, held = (one.model_dump(exclude_none=True) for one in (job, named))
    if not overrides_inputs(given, held, Path.cwd()):
        return job, out
    is_served_out = out and str(out) == served.get("out")
    return job.as_trial(), out.parent / "trial" / out.name if out and is_served_out else out


def _name(body: Any, name: str, wire: Wiring[AnyJob], job_class: type[AnyJob]) -> Any:
    """Prefect draws its form from the job's class, and a deployment imports the flow by name."""
    module = job_class.model_fields["flow"].default.replace("-", "_")
    body.__module__, body.__name__, body.__qualname__ = f"wayfolk.flows.{module}", name, name
    body.__annotations__["job"], body.__doc__ = job_class, wire.__doc__
    return body


def _publish_run(
    run: Run,
    tables: Tables,
    results: Results,
    version: str | None,
    draft: Path | None = None,
    promote: bool = False,
) -> RunResult:
    show_progress(90, "Writing the output")
    name, draft = run.job.name, draft if version else None
    tables = add_late_rejections(tables, results.merged("rejected"))
    page = write_report(run, tables, results, version)
    stop_if_cancelled()
    result = publish(run, tables, results, version, page)
    takes_over = bool(draft) and will_take_over(name, promote, results)
    with keeping_version(name, draft, takes_over) if draft else nullcontext():
        if run.job.output.postgres and not run.is_trial:
            send_scores(run, results, version, takes_over)
        show_results(name, result, page)
        show_progress(100, "Done")
    if run.kind != "evaluate":
        announce_waiting(name)
    return result


@contextmanager
def _using_workspace() -> Iterator[None]:
    with ExitStack() as afterwards:
        afterwards.callback(clean_workspace)
        with sharing(), noting_signals(), ExitStack() as first:
            # After a failure or a signal, no task may still write once the workspace is let go.
            runner = (context := FlowRunContext.get()) and context.task_runner
            if isinstance(runner, ThreadPoolTaskRunner):
                first.callback(runner.cancel_all)
            yield
