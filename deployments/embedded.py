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
from contextvars import Context
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from wayfolk.deployments.hosting import find_hosted_server, join_hosted_server
from wayfolk.deployments.server import (
    PASSWORD,
    await_server,
    named_server,
    start_server,
    use_server,
)
from wayfolk.jobs.job import Job
from wayfolk.registry import definition

if TYPE_CHECKING:
    from wayfolk.flows.definition import FlowDefinition

# Nobody watches this server, and by default it spends 45 ms of CPU on each task's events.
_LEAN = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
}


def load_flow(job: Job) -> "FlowDefinition":
    """The job's flow, with a server to run it on."""
    with embedded_server(_warm_up):
        return definition(job.flow)


def call_on_server(call: Callable[[], Any]) -> Any:
    """Call a flow on the server in the environment, or this workspace's, or a temporary one."""
    from prefect.context import FlowRunContext, TaskRunContext, refresh_global_settings_context
    from prefect.settings import get_current_settings

    with embedded_server():
        pass
    if get_current_settings().api.url != named_server():
        refresh_global_settings_context()
    caller = FlowRunContext.get() or TaskRunContext.get()
    urls = [named_server(), get_current_settings().api.url]
    urls += [str(caller.client.api_url)] if caller else []
    is_elsewhere = len({str(url).rstrip("/") for url in urls}) > 1
    # A subflow would go to the server of the caller's own flow.
    return Context().run(call) if is_elsewhere else call()


def serves_reports() -> bool:
    """Whether runs go to this workspace's `wayfolk serve`, the one server that has its reports."""
    named = (named_server() or "").rstrip("/").replace("//localhost:", "//127.0.0.1:")
    return named == find_hosted_server()


@contextmanager
def embedded_server(meanwhile: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Let the server boot while the block and `meanwhile` do other work. It lives until exit."""
    from prefect.settings import get_current_settings

    join_hosted_server()
    if named_server():
        yield
        return
    # Its own database, which is kept because making one takes seconds.
    home = get_current_settings().home.absolute() / "wayfolk"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    password = f"wayfolk:{secrets.token_hex(16)}"
    # Two servers that create or migrate one database at once would break each other.
    with FileLock(home / "boot.lock"), tempfile.TemporaryFile() as log:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            settings = _LEAN | {PASSWORD: password, "PREFECT_HOME": str(home)}
            server = start_server(listener, settings, log, True)
        atexit.register(server.communicate)
        yield
        meanwhile()
        await_server(url, log)
    use_server(url, password)


def _warm_up() -> None:
    """Load what a run needs at its end, while there is nothing else to do."""
    from wayfolk.tasks.report.page import draw_chart

    draw_chart({"spec": {"mark": "point"}})
