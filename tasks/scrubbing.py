"""Keeping libraries' error text, which may quote a cell, out of logs and Prefect's database."""

import errno
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wayfolk.errors import InputError, PassingError, WayfolkError
from wayfolk.storage.masking import mask_ids

_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), os.strerror(errno.EFBIG))
_PASSING = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY)


@contextmanager
def scrubbed(step: str) -> Iterator[None]:
    """Let only our own words out of the block. `WAYFOLK_DEBUG=1` lets everything out."""
    try:
        yield
    except Exception as error:
        if os.environ.get("WAYFOLK_DEBUG"):
            raise
        raise _in_our_words(error, step) from None


def _in_our_words(error: Exception, step: str) -> WayfolkError:
    if isinstance(error, WayfolkError):
        return type(error)(str(error))
    if any(cause in str(error) for cause in _FULL):
        return WayfolkError(
            f"The disk is full, so '{step}' could not write. Free some space, or point "
            "WAYFOLK_HOME at a larger disk, and run again. Finished steps are kept."
        )
    if isinstance(error, MemoryError):
        return WayfolkError(f"'{step}' ran out of memory. Set WAYFOLK_WORKERS=1 to use less.")
    if isinstance(error, ConnectionError | TimeoutError) or (
        isinstance(error, OSError) and error.errno in _PASSING
    ):
        return PassingError(f"'{step}' met a passing fault ({type(error).__name__}). Run again.")
    if isinstance(error, OSError) and error.filename and error.errno:
        is_users = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
        kind = InputError if is_users else WayfolkError
        path = mask_ids(str(error.filename))
        return kind(f"{path}: {os.strerror(error.errno)}. Check the path and its rights.")
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    trail = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return WayfolkError(
        f"'{step}' failed with {type(error).__name__} at {trail}. Its text is withheld because it "
        "may quote your data; set WAYFOLK_DEBUG=1 to see it."
    )
