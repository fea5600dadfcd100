"""What a run prints: its steps and notices, in place of Prefect's log."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from wayfolk.progress import has_screen, print_line


class _Progress(logging.Handler):
    """Prints notices, and each step once with the time at which it began."""

    def __init__(self) -> None:
        super().__init__()
        self.started, self.step = time.monotonic(), ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.name != "wayfolk.progress":
            print_line(message)
        elif message != self.step:
            self.step = message
            print_line(f"{time.monotonic() - self.started:6.1f} s  {message}")


@contextmanager
def start_console() -> Iterator[None]:
    """Show our own progress in place of Prefect's log, which still reaches its UI."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logger, handler = logging.getLogger("wayfolk"), _Progress()
    before = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)


def console_if_watched() -> AbstractContextManager[None]:
    """For Python: in a terminal or a notebook, unless the caller has set up logging."""
    is_ours = has_screen() and not logging.getLogger("wayfolk").handlers
    return start_console() if is_ours and not _has_own_logging() else nullcontext()


def _has_own_logging() -> bool:
    """Prefect gives the root logger a handler of its own."""
    modules = (type(handler).__module__ for handler in logging.getLogger().handlers)
    return any(not module.startswith("prefect.") for module in modules)
