"""Prefect's temporary server, which a run uses when `PREFECT_API_URL` names no other.

Prefect would start one itself, but only after importing the whole server into this process too,
and with no password. Here it boots in its own process while the flow is being imported.
"""

import atexit
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from wayfolk.deployments.hosting import PASSWORD, join_hosted_server
from wayfolk.deployments.server import await_server, start_server, use_server
from wayfolk.jobs.job import Job
from wayfolk.registry import wiring

# Nobody watches this server, and by default it spends 45 ms of CPU on each task's events.
_LEAN = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
}


def load_flow(job: Job, name: str | None = None) -> Any:
    """The job's flow that trains, or another name from its module, with a server to run it on."""
    with embedded_server(_warm_up):
        return wiring(job.flow, name)


@contextmanager
def embedded_server(meanwhile: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Let the server boot while the block and `meanwhile` do other work. It lives until exit."""
    from prefect.settings import get_current_settings

    join_hosted_server()
    settings = get_current_settings()
    if settings.api.url:
        yield
        return
    settings.home.mkdir(parents=True, exist_ok=True)
    password = f"wayfolk:{secrets.token_hex(16)}"
    # Two servers that create or migrate one database at once would break each other.
    with FileLock(settings.home / "wayfolk-boot.lock"), tempfile.TemporaryFile() as log:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            server = start_server(listener, _LEAN | {PASSWORD: password}, log, True)
        atexit.register(server.communicate)
        yield
        meanwhile()
        await_server(url, log)
    use_server(url, password)


def _warm_up() -> None:
    """Load what a run needs at its end, while there is nothing else to do."""
    from wayfolk.tasks.report.page import draw_chart

    draw_chart({"spec": {"mark": "point"}})
