"""Running single-threaded work side by side, in order, with one item a core."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.externals.loky import ProcessPoolExecutor
from joblib.parallel import ThreadingBackend, get_active_backend

from wayfolk.cores import available_cores, holding_core
from wayfolk.progress import track

MOST_AHEAD = 4  # one thread that reads keeps no more than these busy

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For short work on this process's arrays, such as scoring a batch."""
    if len(items := list(items)) < 2:
        return list(map(work, items))
    # Not joblib's threads, which it polls a hundred times a second: most calls are shorter.
    with holding_core(False), ThreadPoolExecutor(available_cores()) as pool:
        try:
            return list(track(pool.map(partial(_on_a_core, work), items), len(items)))
        finally:
            pool.shutdown(cancel_futures=True)


def in_batches(work: Callable[[slice], Result], rows: int, size: int) -> list[Result]:
    """`in_threads` over slices of `size` rows, so that memory follows the batch. Never no slice."""
    return in_threads(work, (slice(at, at + size) for at in range(0, max(rows, 1), size)))


def over_folds(fit: Callable[..., Result], calls: Iterable[tuple]) -> list[Result]:
    """`fit(*call)` for each call: on threads, or on the cluster that joblib has been given."""
    calls, (backend, _) = list(calls), get_active_backend(prefer="threads")
    if len(calls) < 2 or isinstance(backend, ThreadingBackend):
        return in_threads(lambda call: fit(*call), calls)
    with holding_core(False):
        return Parallel(available_cores())(delayed(_on_a_core)(fit, *call) for call in calls)


def streamed(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `in_threads`, for items that are too many to hold: few are taken ahead of their turn."""
    ahead = min(available_cores(), MOST_AHEAD)
    pending: deque[Future[Result]] = deque()

    def take() -> Result:
        with holding_core(False):
            return pending.popleft().result()

    items = iter(items)
    if len(first := list(islice(items, 2))) < 2:  # a thread would take longer than a few rows do
        yield from map(work, first)
        return
    items, pool = chain(_hand_over(first), items), ThreadPoolExecutor(ahead)
    try:
        for item in items:
            pending.append(pool.submit(_on_a_core, work, item))
            if len(pending) >= ahead:
                yield take()
        while pending:
            yield take()
    finally:
        with holding_core(False):
            pool.shutdown(cancel_futures=True)


def in_own_process(work: Callable[..., Result], *call: Any) -> Result:
    """For long work that holds the GIL, which would stop this process's heartbeats."""
    if multiprocessing.current_process().daemon:  # as Dask's workers are: it may have no child
        return work(*call)
    pool = ProcessPoolExecutor(1)  # loky's, which does not run the caller's script again
    try:
        return pool.submit(work, *call).result()
    finally:
        pool.shutdown(kill_workers=True)


def off_the_cluster() -> parallel_config:
    """Keep a library's own joblib calls, such as a forest's, in this thread.

    On a cluster they would hold this worker's core while they wait for work that needs it.
    """
    return parallel_config("threading", n_jobs=1)


def _hand_over(items: list[Item]) -> Iterator[Item]:
    """Without keeping those that were taken."""
    while items:
        yield items.pop(0)


def _on_a_core(work: Callable[..., Result], *call: Any) -> Result:
    with holding_core(), off_the_cluster():
        return work(*call)
