"""Runs share the workspace. Erasure and cleaning have it alone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import ReadWriteLock, Timeout

from wayfolk.storage.workspace import open_workspace


@contextmanager
def sharing() -> Iterator[None]:
    """Keep erasure and cleaning out until the block ends, or its process does."""
    with _lock().read_lock():
        yield


@contextmanager
def stepping_aside() -> Iterator[None]:
    """Within `sharing`, let erasure in for as long as the block does nothing but wait."""
    lock = _lock()
    lock.release()
    try:
        yield
    finally:
        lock.acquire_read()


@contextmanager
def alone(wait: bool = True) -> Iterator[bool]:
    """Hold the workspace while no run is at work. Without `wait`, say whether that was so."""
    lock = _lock(is_singleton=False)
    try:
        try:
            is_held = bool(lock.acquire_write(blocking=False))
        except Timeout:
            if is_held := wait:
                logging.getLogger("wayfolk").info("Waiting for the runs at work to finish.")
                lock.acquire_write()
        yield is_held
    finally:
        lock.close()


def _lock(is_singleton: bool = True) -> ReadWriteLock:
    return ReadWriteLock(open_workspace() / ".lock", is_singleton=is_singleton)
