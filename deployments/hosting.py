"""The server of `wayfolk serve`: on loopback, behind a password, and closed to other web pages."""

import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wayfolk.deployments.server import (
    PASSWORD,
    await_server,
    named_server,
    start_server,
    use_server,
)
from wayfolk.errors import InputError
from wayfolk.storage.workspace import key_file, open_workspace, workspace
from wayfolk.storage.writing import create_once, read_json, write_json

_NAMES_DATABASE = re.compile(r"PREFECT_(API|SERVER)_DATABASE_(CONNECTION_URL|DRIVER)")


def find_password() -> str:
    """The password in the environment, or else one in a file that is made on first use."""
    if not os.environ.get(PASSWORD) and not password_file().exists():
        create_once(password_file(), f"wayfolk:{secrets.token_urlsafe(18)}\n")
    if password := os.environ.get(PASSWORD) or password_file().read_text().strip():
        return password
    raise InputError(f"{password_file()} is empty. Remove it, and a new password is made.")


def password_file() -> Path:
    """Where the password lies when the environment gives none."""
    return key_file().with_name("password")


@contextmanager
def hosting(port: int) -> Iterator[str]:
    """Run a server for the length of the block, and yield the address of its UI."""
    from prefect.settings import get_current_settings

    home, password = get_current_settings().home, find_password()
    home.mkdir(parents=True, exist_ok=True)
    with _claim_workspace(), (home / "wayfolk-server.log").open("w+b") as log:
        # Two servers that create or migrate one database at once would break each other.
        with FileLock(home / "wayfolk-boot.lock"):
            with _listen(port) as listener:
                port = listener.getsockname()[1]
                address = f"http://127.0.0.1:{port}"
                server = start_server(listener, _settings(port, password, home), log, False)
            await_server(f"{address}/api", log)
        try:
            use_server(f"{address}/api", password)
            write_json(workspace() / "server.json", {"url": f"{address}/api"})
            yield address
        finally:
            (workspace() / "server.json").unlink(missing_ok=True)
            server.communicate()


def join_hosted_server() -> None:
    """Send runs to this workspace's `wayfolk serve`, if that is up and no other server is named."""
    if os.environ.get("PREFECT_API_AUTH_STRING") or not (url := find_hosted_server()):
        return
    import httpx

    if named_server() in (None, url):
        password = find_password()
        user, _, secret = password.partition(":")
        if httpx.get(f"{url}/hello", auth=(user, secret), trust_env=False).is_success:
            use_server(url, password)


def find_hosted_server() -> str | None:
    """The API of this workspace's `wayfolk serve`, if that is up."""
    note = workspace() / "server.json"
    if not note.exists():
        return None
    try:
        with _serve_lock():
            return None  # the note is all that a killed server left
    except Timeout:
        return read_json(note)["url"]


def _serve_lock() -> FileLock:
    return FileLock(open_workspace() / ".serve.lock", timeout=0)


@contextmanager
def _claim_workspace() -> Iterator[None]:
    lock = _serve_lock()
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError(
            f"`wayfolk serve` is already running for {workspace()}. Stop it and name all the jobs "
            "in one command, or join its server through PREFECT_API_URL."
        ) from None
    try:
        (workspace() / "server.json").unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Choose another with --port, or join "
            "the server that runs there through PREFECT_API_URL."
        ) from None


def _settings(port: int, password: str, home: Path) -> dict[str, str]:
    defaults = {
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port},http://localhost:{port}",
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        # One write for each of a task's events would take a core away from the run.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # site-packages may be read-only
        "PREFECT_UI_URL": f"http://127.0.0.1:{port}",  # for the links in notifications
    }
    # Only the environment selects another database, which may be on another machine.
    if not any(map(_NAMES_DATABASE.fullmatch, os.environ)):
        database = f"sqlite+aiosqlite:///{home}/prefect.db"
        defaults["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    return unset | {PASSWORD: password}
