"""The errors whose text is safe to show and to store."""


class WayfolkError(Exception):
    """A fault described in our own words. The text holds no cell of an identifying column."""

    exit_status = 1


class InputError(WayfolkError, ValueError):
    """The user's job or data is at fault. The text names the file, the cause and the fix."""

    exit_status = 2


class PassingError(WayfolkError):
    """A fault that may be gone in a moment, such as a dropped connection. It is retried."""
