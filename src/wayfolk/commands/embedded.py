"""Prefect's temporary server, which a command uses when `PREFECT_API_URL` names no other."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def embedded_server() -> Iterator[None]:
    """Let the server boot while the block does other start-up work."""
    yield
