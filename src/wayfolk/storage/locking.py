"""Keeping erasure and cleaning apart from the runs at work, on one machine or on several.

Every lock of ours is `flock` on a file that is open for writing, which NFS passes to its server
and which ends with its process. SQLite's locks are not safe there, and a lease could run out while
its holder is suspended.
"""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO

from wayfolk.errors import InputError
from wayfolk.storage.workspace import open_workspace

_shared: ContextVar[IO[bytes] | None] = ContextVar("shared", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """Let other runs in, and keep erasure and cleaning out, until the block or process ends."""
    with _open(".lock") as lock:
        _take_in_turn(lock, fcntl.LOCK_SH)
        token = _shared.set(lock)
        try:
            yield
        finally:
            _shared.reset(token)


@contextmanager
def stepping_aside() -> Iterator[None]:
    """Within `sharing`, let erasure in for as long as the block does nothing but wait."""
    lock = _shared.get()
    assert lock
    fcntl.flock(lock, fcntl.LOCK_UN)
    try:
        yield
    finally:
        _take_in_turn(lock, fcntl.LOCK_SH)


@contextmanager
def alone(wait: bool = True) -> Iterator[bool]:
    """Hold the workspace while no run is at work. Without `wait`, say whether that was so."""
    with _open(".lock") as lock:
        if not (is_held := _take(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)) and wait:
            logging.getLogger("wayfolk").info("Waiting for the runs at work to finish.")
            is_held = _take_in_turn(lock, fcntl.LOCK_EX)
        yield is_held


def _take_in_turn(lock: IO[bytes], kind: int) -> bool:
    """Whoever waits holds the queue, so that runs which overlap cannot keep an erasure out."""
    with _open(".queue.lock") as queue:
        return _take(queue, fcntl.LOCK_EX) and _take(lock, kind)


def _take(lock: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind)
    except BlockingIOError:
        return False
    except OSError as error:
        raise InputError(
            f"{lock.name} cannot be locked: {error.strerror}. Mount its file system with locks "
            "(NFS without `nolock`, Lustre with `flock`), or point WAYFOLK_HOME elsewhere."
        ) from None
    return True


def _open(name: str) -> IO[bytes]:
    return (open_workspace() / name).open("a+b")
