"""How Prefect runs a flow: on which server and workers, and with nothing of it kept."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
from threadpoolctl import threadpool_limits

from wayfolk.cores import available_cores
from wayfolk.deployments.embedded import call_on_server
from wayfolk.errors import InputError
from wayfolk.storage.interruption import noting_signals
from wayfolk.storage.locking import sharing
from wayfolk.storage.masking import mask_paths
from wayfolk.storage.retention import clean_workspace
from wayfolk.tasks.scrubbing import scrubbed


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


def as_flow(body: Callable[..., Any], name: str) -> Flow[..., Any]:
    """A Prefect flow with a bounded number of workers and no stored result."""

    @functools.wraps(body)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        # A task holds one core, and a matrix product that took more would slow all the others.
        with scrubbed(name), threadpool_limits(1, "blas"), _using_workspace():
            return body(*args, **kwargs)

    return _OwnServerFlow(guarded, name=name, task_runner=task_runner(), persist_result=False)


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


def task_runner() -> TaskRunner[Any]:
    """A flow's runner is bound when its module is imported, so it comes from the environment."""
    cluster = os.environ.get("WAYFOLK_DASK")
    if not cluster:
        return ThreadPoolTaskRunner(max_workers=available_cores())
    try:
        from wayfolk.cluster import ClusterRunner
    except ImportError:
        raise InputError(
            "WAYFOLK_DASK needs Dask: install Wayfolk with its `dask` extra."
        ) from None
    if cluster != "local":
        return ClusterRunner(address=cluster)
    local = {"n_workers": available_cores(), "threads_per_worker": 1, "memory_limit": 0}
    return ClusterRunner(cluster_kwargs=local | {"host": "127.0.0.1", "dashboard_address": None})
