"""How a function becomes a node of a run's graph. Prefect is imported only once a flow runs."""

import functools
import inspect
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from importlib import metadata
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, get_type_hints

from wayfolk.cores import available_cores, holding_core
from wayfolk.errors import PassingError, WayfolkError
from wayfolk.models.parallel import in_threads
from wayfolk.progress import naming_step, track
from wayfolk.storage.artifacts import AnyArtifact, Artifact, store
from wayfolk.storage.interruption import stop_if_interrupted
from wayfolk.storage.workspace import is_in_memory
from wayfolk.tasks.scrubbing import scrubbed

if TYPE_CHECKING:
    from prefect import Task
    from prefect.client.schemas import FlowRun

TASKS_A_CORE = 6
TASKS_A_WORKER = 2  # on Dask, where a task run costs Prefect several times as much

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_may_use_cluster = ContextVar("may_use_cluster", default=True)


class Node(Generic[Arguments, Value]):
    """In a flow, a Prefect task. Elsewhere, and within another node, a plain function."""

    def __init__(self, work: Callable[Arguments, Value], name: str) -> None:
        functools.update_wrapper(self, work)
        self.fn, self.name = work, name

    @functools.cached_property
    def task(self) -> "Task[Arguments, Value]":
        from prefect import Task
        from prefect.cache_policies import NO_CACHE

        return Task(
            self.fn,
            name=self.name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=2,
            retry_delay_seconds=[2, 10],
            retry_condition_fn=lambda task, run, state: isinstance(state.data, PassingError),
        )

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        call: Any = self.task if _is_wired() else self.fn
        return call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """`submit`, `map`, `with_options` and the rest are those of Prefect's task."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.task, name)


def _find_contexts() -> tuple[Any, Any]:
    """Prefect's flow run and task run. A loaded model is no part of a flow that calls it."""
    context = sys.modules.get("prefect.context")
    if is_in_memory() or not (context and hasattr(context, "TaskRunContext")):
        return None, None
    return context.FlowRunContext.get(), context.TaskRunContext.get()


def _is_wired() -> bool:
    flow, task = _find_contexts()
    return bool(flow) and not task


def find_flow_run() -> "FlowRun | None":
    flow, _ = _find_contexts()
    return flow.flow_run if flow else None


def node(work: Callable[Arguments, Value]) -> Node[Arguments, Value]:
    """A Prefect task that leaves no argument, result or library's error text with Prefect."""
    name = work.__name__.replace("_", " ")

    @functools.wraps(work)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if is_in_memory():
            return work(*args, **kwargs)
        with scrubbed(name), holding_core(), naming_step(name):
            logging.getLogger("wayfolk.progress").info(name)
            stop_if_interrupted()
            return work(*args, **kwargs)

    made = Node(guarded, name)
    # Under this name a Dask worker imports the function, with its compiled kernels.
    guarded.__qualname__ += ".fn"
    return made


def cached_task(
    version: int, libraries: Sequence[str] = ()
) -> Callable[[Callable[Arguments, AnyArtifact]], Node[Arguments, AnyArtifact]]:
    """A node whose result is kept in the workspace, and not made again.

    The key is the arguments, the `version`, and the releases of the `libraries` that shape the
    result. Raise the version whenever the same arguments would give another result.

    In memory it runs only once its result is read, so what serves only the report costs nothing.
    """

    def decorate(work: Callable[Arguments, AnyArtifact]) -> Node[Arguments, AnyArtifact]:
        find_kind = functools.cache(lambda: get_type_hints(work)["return"])

        @functools.wraps(work)
        def cached(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AnyArtifact:
            def build(folder: Any) -> None:
                work(*args, **kwargs).write(folder)

            if is_in_memory():
                return find_kind().defer(build)
            arguments = inspect.signature(work).bind(*args, **kwargs).arguments
            key = [version, work.__module__, list(map(find_release, libraries)), arguments]
            return store(find_kind(), f"derived/{work.__name__}", key, build)

        return node(cached)

    return decorate


def compute(
    task: Node[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value:
    """Run a node's function in memory, with no server, workspace or cache."""
    return inspect.unwrap(task.fn)(*args, **kwargs)


@functools.cache
def find_release(library: str) -> str:
    return metadata.version(library)


def each(task: Node[..., Value], items: Iterable[Any], *shared: Any) -> list[Value]:
    """Run `task(item, *shared)` for every item on the flow's workers, and wait for them all.

    Many items are dealt into a few task runs, since Prefect is slow over each run.
    """
    items, is_clustered = list(items), bool(os.environ.get("WAYFOLK_DASK"))
    if not items:
        return []
    if not _is_wired() or (is_clustered and not _may_use_cluster.get()):
        return _each_in_threads(task, items, shared)
    from prefect.utilities.annotations import quote

    # Prefect would search a list for futures, which takes longer than most tasks.
    as_it_is: Callable[[list[Any]], Any] = quote
    most = TASKS_A_CORE * available_cores()
    if is_clustered:
        logging.getLogger("wayfolk.progress").info(task.name)  # its workers have no console
        most = TASKS_A_WORKER * _find_contexts()[0].task_runner.count_threads()
        as_it_is = list  # Dask would take a `quote` apart
    if len(items) <= most:
        whole = [as_it_is(item) if isinstance(item, list) else item for item in items]
        return _await_all([task.submit(item, *shared) for item in whole], task.name)
    bounds = [k * len(items) // most for k in range(most + 1)]
    lots = [as_it_is(items[start:end]) for start, end in pairwise(bounds)]
    in_turn: Any = Node(_run_in_turn, task.name).task
    in_turn.__name__ = task.fn.__name__  # by which Dask shows it
    futures = [in_turn.submit(lot, task.fn, *shared) for lot in lots]
    return [result for results in _await_all(futures, task.name) for result in results]


@contextmanager
def in_this_process() -> Iterator[None]:
    """Send none of the block's `each` to a cluster."""
    token = _may_use_cluster.set(False)
    try:
        yield
    finally:
        _may_use_cluster.reset(token)


def announce(message: str) -> None:
    """Tell the user something, at the prompt and in the run's log."""
    logging.getLogger("wayfolk").info(message)
    if any(_find_contexts()):
        from prefect import get_run_logger

        get_run_logger().info(message)


def stop_if_cancelled() -> None:
    """Ask the server too: its word reaches a served run late, and a command's run never."""
    if flow_run := find_flow_run():
        from prefect import get_client

        with get_client(sync_client=True) as client:
            state = client.read_flow_run(flow_run.id).state
        if state and (state.is_cancelling() or state.is_cancelled()):
            raise WayfolkError("The run was cancelled. Finished steps are kept for the next run.")
    stop_if_interrupted()


def _each_in_threads(task: Node[..., Value], items: list[Any], shared: tuple) -> list[Value]:
    if len(items) == 1:
        return [task.fn(items[0], *shared)]
    # Deferred work is done here: what is shared once, and the rest side by side.
    shared = tuple(map(_make_now, shared))
    calls = [(copy_context(), item) for item in items]
    return in_threads(lambda call: call[0].run(lambda: _make_now(task.fn(call[1], *shared))), calls)


def _make_now(value: Value) -> Value:
    if isinstance(value, Artifact):
        value.read_held()
    return value


def _run_in_turn(items: Any, work: Callable[..., Value], *shared: Any) -> list[Value]:
    return [work(item, *shared) for item in items]


def _await_all(futures: list[Any], step: str) -> list[Any]:
    with naming_step(step):
        for future in track(futures, len(futures)):
            future.wait()  # so that after a failure none is still writing when the run ends
    return [future.result() for future in futures]
