"""What the user sees while a command works."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Progress(logging.Handler):
    """Prints notices, and each step once with the time at which it began."""

    def __init__(self) -> None:
        super().__init__()
        self.started, self.step = time.monotonic(), ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.name != "wayfolk.progress":
            print(message, file=sys.stderr)
        elif message != self.step:
            self.step = message
            print(f"{time.monotonic() - self.started:6.1f} s  {message}", file=sys.stderr)


@contextmanager
def start_console() -> Iterator[None]:
    """Show our own progress in place of Prefect's log, which still reaches its UI."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logger, handler = logging.getLogger("wayfolk"), _Progress()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
