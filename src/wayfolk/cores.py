"""How many cores a run may use, and keeping its threads to that number."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_turn = threading.Condition()
_holders: set[int] = set()


def available_cores() -> int:
    """`WAYFOLK_WORKERS`, or else the cores that a container or a scheduler allows this process."""
    if workers := os.environ.get("WAYFOLK_WORKERS"):
        return max(1, int(workers))
    return _count_cores()


@cache
def _count_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


@contextmanager
def holding_core(holds: bool = True) -> Iterator[None]:
    """Wait for a free core and keep it for the block; or lend this thread's while it only waits.

    Mapped tasks and the folds inside them share the cores this way, so neither multiplies threads.
    """
    held = threading.get_ident() in _holders
    try:
        _hold(holds)
        yield
    finally:
        _hold(held)


def _hold(holds: bool) -> None:
    thread = threading.get_ident()
    with _turn:
        if not holds:
            _holders.discard(thread)
            _turn.notify_all()
        elif thread not in _holders:
            _turn.wait_for(lambda: len(_holders) < available_cores())
            _holders.add(thread)
