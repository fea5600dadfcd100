"""Where mapped tasks run: on threads, or on the Dask cluster that `WAYFOLK_DASK` names."""

import os
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from wayfolk.cores import available_cores
from wayfolk.errors import InputError


def task_runner() -> TaskRunner[Any]:
    """A flow's runner is bound when its module is imported, so it comes from the environment."""
    cluster = os.environ.get("WAYFOLK_DASK")
    if not cluster:
        return ThreadPoolTaskRunner(max_workers=available_cores())
    try:
        from wayfolk.flows.cluster import ClusterRunner
    except ImportError:
        raise InputError(
            "WAYFOLK_DASK needs Dask: install Wayfolk with its `dask` extra."
        ) from None
    if cluster != "local":
        return ClusterRunner(address=cluster)
    local = {"n_workers": available_cores(), "threads_per_worker": 1, "memory_limit": 0}
    return ClusterRunner(cluster_kwargs=local | {"host": "127.0.0.1", "dashboard_address": None})
