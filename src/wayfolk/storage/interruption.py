"""Remembering Ctrl-C and SIGTERM, so that nothing is stored as finished after either.

scikit-learn's networks catch Ctrl-C and return half trained, Lightning turns it into an exit, and
a callback from C code drops any exception. So the signal itself is noted, whoever handles it.
"""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_watches: list[socket.socket] = []


@contextmanager
def noting_signals() -> Iterator[None]:
    """Note the signals that come during the block, which then ends as interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield  # no signal is raised in this thread
        return
    # Not a handler of our own: Prefect takes a cancellation only while its handler is in place.
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno())
        _watches.append(reader)
        try:
            yield
        except SystemExit:
            stop_if_interrupted()
            raise
        finally:
            _watches.remove(reader)
            signal.set_wakeup_fd(before)


def stop_if_interrupted() -> None:
    """Raise `KeyboardInterrupt`, in any thread, if the run at work was told to stop."""
    for reader in _watches:
        with suppress(OSError):  # nothing has come
            if {signal.SIGINT, signal.SIGTERM} & set(reader.recv(4096, socket.MSG_PEEK)):
                raise KeyboardInterrupt
