"""Prefect's temporary server, which a run uses when `PREFECT_API_URL` names no other.

Prefect would start one itself, but only after importing the whole server into this process too,
and with no password. Here it boots in its own process while the flow is being imported.
"""

import atexit
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from wayfolk.errors import WayfolkError

BOOT_TIMEOUT_S = 300


@contextmanager
def embedded_server() -> Iterator[None]:
    """Let the server boot while the block does other start-up work. It lives until exit."""
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if settings.api.url:
        yield
        return
    from filelock import FileLock

    settings.home.mkdir(parents=True, exist_ok=True)
    # Two servers that create or migrate one database at once would break each other.
    with FileLock(settings.home / "wayfolk-boot.lock"), tempfile.TemporaryFile() as log:
        url, password = _start_server(log)
        yield
        _warm_up()
        _await_server(url, log)
    from prefect.context import refresh_global_settings_context

    os.environ.update(PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=password)
    refresh_global_settings_context()


def _start_server(log: IO[bytes]) -> tuple[str, str]:
    password = f"wayfolk:{secrets.token_hex(16)}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env=os.environ
            | {"PREFECT_SERVER_API_AUTH_STRING": password, "PREFECT_UI_ENABLED": "0"},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # so that it outlives Ctrl-C and records how the run ended
        )
        atexit.register(server.communicate)
        return f"http://127.0.0.1:{listener.getsockname()[1]}/api", password


def _warm_up() -> None:
    """Load what every run needs at its end, while there is nothing else to do."""
    from wayfolk.storage.estimators import import_skops
    from wayfolk.tasks.report.page import draw_chart

    import_skops()
    draw_chart({"spec": {"mark": "point"}})


def _await_server(url: str, log: IO[bytes]) -> None:
    import httpx

    try:  # the socket already listens, so this request waits for the boot to end
        httpx.get(f"{url}/health", timeout=BOOT_TIMEOUT_S, trust_env=False).raise_for_status()
    except httpx.HTTPError:
        log.seek(0)
        raise WayfolkError(
            "Prefect's temporary server did not start. Point PREFECT_HOME at a new folder, or "
            f"PREFECT_API_URL at a running server. It said:\n{log.read().decode()[-1500:]}"
        ) from None


def _serve(descriptor: int) -> None:
    """Serve until standard input closes, which it does even when the run is killed."""
    import gc

    gc.disable()  # booting makes millions of lasting objects and no garbage
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def stop_with_parent() -> None:
        sys.stdin.read()
        time.sleep(0.25)  # the run's last events are still on their way to the database
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # the database is closed; unloading Prefect would take another second


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
