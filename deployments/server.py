"""Prefect's server in a process of its own, on loopback, which ends when its parent does."""

import asyncio
import gc
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import IO, Any

from wayfolk.errors import WayfolkError
from wayfolk.garbage import pause_collection

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
PAUSES_S = (0.02, 0.05, 0.1, 0.2, 0.2, 0.5, 0.5, 1, 1, 2)
BUSY = 503
BOOT_TIMEOUT_S = 300


@dataclass(frozen=True)
class Retrying:
    """ASGI middleware. A request that is answered 503 was rolled back, so it can be made again.

    Prefect answers 503 when two of its SQLite transactions collide, and leaves the retry to the
    caller. Its Python client sleeps for seconds first, and its UI loses the click.
    """

    app: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            await self.app(scope, receive, send)
            return
        body = [await receive()]
        while body[-1].get("more_body"):
            body.append(await receive())
        for pause_s in PAUSES_S:
            if await self._answer_unless_busy(scope, _replay(body, receive), send):
                return
            await asyncio.sleep(pause_s)
        await self.app(scope, _replay(body, receive), send)

    async def _answer_unless_busy(self, scope: Message, receive: Receive, send: Send) -> bool:
        is_busy = False

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_busy
            is_busy = is_busy or message.get("status") == BUSY
            if not is_busy:
                await send(message)

        try:
            await self.app(dict(scope), receive, send_unless_busy)
        except Exception:
            if not is_busy:  # Starlette raises an error again once it has answered it
                raise
        return not is_busy


def _replay(body: list[Message], receive: Receive) -> Receive:
    left = list(body)

    async def replay() -> Message:
        return left.pop(0) if left else await receive()

    return replay


def start_server(
    listener: socket.socket, settings: dict[str, str], log: IO[bytes], is_temporary: bool
) -> subprocess.Popen[bytes]:
    """Begin to boot. `communicate()` stops the server.

    A temporary one has no UI, reports or scheduler, and only these of Prefect's settings.
    """
    mode = "temporary" if is_temporary else "lasting"
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not (is_temporary and name.upper().startswith("PREFECT_"))
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(listener.fileno()), mode],
        env=inherited | settings,
        pass_fds=[listener.fileno()],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,  # so that it outlives Ctrl-C and records how each run ended
    )


def await_server(url: str, log: IO[bytes]) -> None:
    """Return once the API at `url` answers."""
    import httpx

    try:  # the socket already listens, so this request waits for the boot to end
        httpx.get(f"{url}/health", timeout=BOOT_TIMEOUT_S, trust_env=False).raise_for_status()
    except httpx.HTTPError:
        log.seek(0)
        raise WayfolkError(
            "Prefect's server did not start. Point PREFECT_HOME at a new folder, or "
            f"PREFECT_API_URL at a running server. It said:\n{log.read().decode()[-1500:]}"
        ) from None


def named_server() -> str | None:
    """The API's address in the environment. No profile or settings file selects a server."""
    return os.environ.get("PREFECT_API_URL") or None


def use_server(url: str, password: str) -> None:
    """Send this process's runs, and its children's, to the server at `url`."""
    from prefect.context import refresh_global_settings_context

    os.environ.update(PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=password)
    refresh_global_settings_context()


def _serve(descriptor: int, is_temporary: bool) -> None:
    """Serve until standard input closes, which it does even when the parent is killed."""
    if is_temporary:  # away from the user's prefect.toml, pyproject.toml and .env
        os.chdir(os.environ["PREFECT_HOME"])
    with pause_collection():
        import uvicorn
        from prefect.server.api.server import create_app

        from wayfolk.deployments.reports import Reports

        api = Retrying(create_app(ephemeral=is_temporary, final=True))
        app = api if is_temporary else Reports(api, os.environ[PASSWORD])
        gc.freeze()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def stop_with_parent() -> None:
        sys.stdin.read()
        time.sleep(0.25)  # the last events are still on their way to the database
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # the database is closed; unloading Prefect would take another second


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "temporary")
