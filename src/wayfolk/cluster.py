"""Running mapped tasks and folds on a Dask cluster whose workers share the workspace."""

import hashlib
import os
from pathlib import Path
from typing import Any, Self

import dask
import joblib
from distributed import Worker, WorkerPlugin, get_worker
from prefect_dask import DaskTaskRunner

from wayfolk.errors import InputError

# A cluster that lives for one run is not watched, and need not hand back memory at every step.
_LOCAL = {
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.admin.tick.interval": "1s",
}


class ClusterRunner(DaskTaskRunner):
    """Prefect's Dask runner, with workers that are checked first and that take the folds too."""

    def __enter__(self) -> Self:
        super().__enter__()
        if _is_on_worker():  # Prefect enters a copy for each task, which must not wait for others
            return self
        try:
            if not self.address:
                self._exit_stack.enter_context(dask.config.set(_LOCAL))
            self.client.register_plugin(_OneThreadPerTask(), name="wayfolk-threads")
            self._refuse_strangers()
            self._exit_stack.enter_context(joblib.parallel_config("dask", client=self.client))
        except BaseException as error:
            self.__exit__(None, None, None)
            if isinstance(error, OSError):
                raise InputError(
                    f"WAYFOLK_DASK: no Dask scheduler answers at {self.address}. Check the address."
                ) from None
            raise
        return self

    def count_threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def _refuse_strangers(self) -> None:
        ours = _describe_setting()
        for address, theirs in self.client.run(_describe_setting).items():
            for what in (what for what in ours if theirs[what] != ours[what]):
                raise InputError(
                    f"The Dask worker at {address} has another {what} than this run. Start workers "
                    "from the same install, with the same WAYFOLK_HOME and WAYFOLK_KEY."
                )


class _OneThreadPerTask(WorkerPlugin):
    """Keeps each library to the worker's own threads. It acts before they are first imported."""

    def setup(self, worker: Worker) -> None:
        for name in ("WAYFOLK_WORKERS", "POLARS_MAX_THREADS"):
            os.environ[name] = str(worker.state.nthreads)
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
            os.environ.setdefault(name, "1")


def _is_on_worker() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


def _describe_setting() -> dict[str, Any]:
    from wayfolk.storage.workspace import key_check, workspace

    code = hashlib.sha256()
    for folder, _, names in sorted(os.walk(Path(__file__).parent, followlinks=True)):
        for name in sorted(name for name in names if name.endswith((".py", ".csv", ".txt"))):
            code.update(Path(folder, name).read_bytes())
    return {"workspace": str(workspace()), "key": key_check(), "version": code.hexdigest()}
