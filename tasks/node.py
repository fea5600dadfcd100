"""How a function becomes a node of a run's graph."""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from importlib import metadata
from typing import Any, ParamSpec, TypeVar, get_type_hints

from prefect import Task, get_client, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.futures import wait
from prefect.utilities.annotations import quote

from wayfolk.cores import available_cores, holding_core
from wayfolk.errors import PassingError, WayfolkError
from wayfolk.models.parallel import in_threads
from wayfolk.storage.artifacts import AnyArtifact, store
from wayfolk.storage.interruption import stop_if_interrupted
from wayfolk.tasks.scrubbing import scrubbed

TASKS_A_CORE = 6

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class _Node(Task[Arguments, Value]):
    """Outside a flow, and within another node, it is a plain function that needs no server."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs) if _is_wired() else self.fn(*args, **kwargs)


def _is_wired() -> bool:
    return bool(FlowRunContext.get()) and not TaskRunContext.get()


def node(work: Callable[Arguments, Value]) -> Task[Arguments, Value]:
    """A Prefect task that leaves no argument, result or library's error text with Prefect."""
    name = work.__name__.replace("_", " ")

    @functools.wraps(work)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        with scrubbed(name), holding_core():
            logging.getLogger("wayfolk.progress").info(name)
            stop_if_interrupted()
            return work(*args, **kwargs)

    task = _as_task(guarded, name)
    # Under this name a Dask worker imports the function, with its compiled kernels.
    guarded.__qualname__ += ".fn"
    return task


def cached_task(
    version: int, libraries: Sequence[str] = ()
) -> Callable[[Callable[Arguments, AnyArtifact]], Task[Arguments, AnyArtifact]]:
    """A node whose result is kept in the workspace, and not made again.

    The key is the arguments, the `version`, and the releases of the `libraries` that shape the
    result. Raise the version whenever the same arguments would give another result.
    """

    def decorate(work: Callable[Arguments, AnyArtifact]) -> Task[Arguments, AnyArtifact]:
        @functools.wraps(work)
        def cached(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AnyArtifact:
            arguments = inspect.signature(work).bind(*args, **kwargs).arguments
            key = [version, work.__module__, list(map(find_release, libraries)), arguments]
            kind, name = get_type_hints(work)["return"], f"derived/{work.__name__}"
            return store(kind, name, key, lambda folder: work(*args, **kwargs).write(folder))

        return node(cached)

    return decorate


def compute(
    task: Task[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value:
    """Run a node's function in memory, with no server, workspace or cache."""
    return inspect.unwrap(task.fn)(*args, **kwargs)


@functools.cache
def find_release(library: str) -> str:
    return metadata.version(library)


def each(task: Task[..., Value], items: Iterable[Any], *shared: Any) -> list[Value]:
    """Run `task(item, *shared)` for every item on the flow's workers, and wait for them all.

    On threads, many items are dealt into a few task runs, since Prefect is slow over each run.
    """
    items, most = list(items), TASKS_A_CORE * available_cores()
    if not items:
        return []
    if not _is_wired():
        calls = [(copy_context(), item) for item in items]
        return in_threads(lambda call: call[0].run(task.fn, call[1], *shared), calls)
    if is_clustered := bool(os.environ.get("WAYFOLK_DASK")):
        logging.getLogger("wayfolk.progress").info(task.name)  # its workers have no console
    if is_clustered or len(items) <= most:
        # Prefect would search a list for futures, which takes longer than most tasks.
        whole = [quote(item) if isinstance(item, list) else item for item in items]
        return _await_all([task.submit(item, *shared) for item in whole])
    lots = [
        quote(items[k * len(items) // most : (k + 1) * len(items) // most]) for k in range(most)
    ]
    in_turn = _as_task(_run_in_turn, task.name)
    futures = [in_turn.submit(lot, task.fn, *shared) for lot in lots]
    return [result for results in _await_all(futures) for result in results]


def announce(message: str) -> None:
    """Tell the user something, at the prompt and in the run's log."""
    logging.getLogger("wayfolk").info(message)
    if TaskRunContext.get() or FlowRunContext.get():
        get_run_logger().info(message)


def stop_if_cancelled() -> None:
    """Ask the server too: its word reaches a served run late, and a command's run never."""
    if (context := FlowRunContext.get()) and context.flow_run:
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(context.flow_run.id).state
        if state and (state.is_cancelling() or state.is_cancelled()):
            raise WayfolkError("The run was cancelled. Finished steps are kept for the next run.")
    stop_if_interrupted()


def _as_task(work: Callable[Arguments, Value], name: str) -> Task[Arguments, Value]:
    return _Node(
        work,
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=2,
        retry_delay_seconds=[2, 10],
        retry_condition_fn=lambda task, run, state: isinstance(state.data, PassingError),
    )


def _run_in_turn(items: Any, work: Callable[..., Value], *shared: Any) -> list[Value]:
    return [work(item, *shared) for item in items]


def _await_all(futures: list[Any]) -> list[Any]:
    wait(futures)  # so that after a failure none is still writing when the run ends
    return [future.result() for future in futures]
