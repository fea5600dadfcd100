"""The wiring that all flows share: how a run starts, reads its inputs, scores and ends."""

import functools
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ParamSpec

from prefect import Flow
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
from pydantic import Field

from wayfolk.cores import available_cores
from wayfolk.jobs.job import Job
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.inputs import desensitize, gather_tables, ingest, list_files
from wayfolk.tasks.node import each
from wayfolk.tasks.publish import RunResult, publish, settle_promotion, store_model, write_report
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import AnyJob, Run, open_run, with_model
from wayfolk.tasks.scrubbing import scrubbed

AsOf = Annotated[date | None, Field(description="The date that the run is about.")]
Out = Annotated[Path | None, Field(description="A folder for a copy of the output.")]
Reveal = Annotated[bool, Field(description="Put real ids into the scores in `out`.")]
Promote = Annotated[bool, Field(description="Put the new model version to use at once.")]
Model = Annotated[str | None, Field(description="The model version. By default, the one in use.")]

Arguments = ParamSpec("Arguments")
Predict = Callable[[Run[AnyJob], Tables], list[Stored]]
Rematch = Callable[[Run[AnyJob], Tables, list[Stored]], Stored]


def flow(name: str) -> Callable[[Callable[Arguments, RunResult]], Flow[Arguments, RunResult]]:
    """A Prefect flow with a bounded number of workers and no stored result."""

    def decorate(wire: Callable[Arguments, RunResult]) -> Flow[Arguments, RunResult]:
        @functools.wraps(wire)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> RunResult:
            with scrubbed(name):
                return wire(*args, **kwargs)

        return Flow(guarded, name=name, task_runner=_task_runner(), persist_result=False)

    return decorate


def start_run(job: AnyJob, as_of: date | None, out: Path | None, reveal: bool) -> Run[AnyJob]:
    """Open the workspace and check the run's settings."""
    return open_run(job, as_of, out, reveal)


def read_inputs(run: Run) -> Tables:
    """Ingest and desensitize every file of the job, the opt-outs first."""
    rules = Rules.of(run.job)
    planned = each(ingest, list_files(run))
    lists = [file for file in planned if file.request.name == "opt_out"]
    others = [file for file in planned if file.request.name != "opt_out"]
    opt_outs = each(desensitize, lists, rules, [])
    parts = each(desensitize, others, rules, opt_outs)
    return gather_tables(run, lists + others, opt_outs + parts)


def conclude(
    run: Run[AnyJob],
    tables: Tables,
    stored: list[Stored],
    promote: Promote,
    rematch: Rematch[AnyJob],
) -> RunResult:
    """Store the model version, publish the run, and decide whether the version goes into use."""
    results = Results(stored)
    version = store_model(run, tables, results)
    result = publish(run, tables, results, version, write_report(run, tables, results, version))
    settle_promotion(run.job.name, version, promote)
    return result


def scoring_flow(job_class: type[AnyJob], predict: Predict[AnyJob]) -> Flow[..., RunResult]:
    """The flow `score` for one kind of job."""

    def score(
        job: Job, as_of: AsOf = None, out: Out = None, model: Model = None, reveal: Reveal = False
    ) -> RunResult:
        """Score the job's inputs with a stored model."""
        run: Any = with_model(start_run(job.for_scoring(), as_of, out, reveal), model)
        tables = read_inputs(run)
        results = Results(predict(run, tables))
        version = run.model.folder.name
        result = publish(run, tables, results, version, write_report(run, tables, results, version))
        settle_promotion(job.name, None, False)
        return result

    score.__annotations__["job"] = job_class
    score.__module__, score.__qualname__ = predict.__module__, "score"
    return flow("score")(score)


def _task_runner() -> TaskRunner[Any]:
    return ThreadPoolTaskRunner(max_workers=available_cores())
