"""The folder in which Wayfolk keeps tables, models and runs; its key; and its lock.

workspace.json       the format version, and a check of the key
tables/              the pseudonymised rows of each input file
derived/             what tasks made of them; it can always be made again
models/<name>/v1/    a model version, with its erasable tables in people/
runs/<name>/<run>/   a run's output
forgotten.parquet    the pseudonyms that are kept out of every run
ledger.json          each job's tables, retention and way of spelling ids
server.json          where `wayfolk serve` listens, while it does
"""

import hmac
import json
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from platformdirs import user_config_path

from wayfolk.errors import InputError
from wayfolk.storage.writing import PARTIAL, create_once, read_json, refresh

FORMAT = 2

_sandbox: ContextVar[tuple[Path | None, bool]] = ContextVar("sandbox", default=(None, False))
_MARKER = "workspace.json"
# What a file system, a desktop or git leaves in a folder that its owner takes for empty.
_LITTER = re.compile(
    r"lost\+found|Thumbs\.db|desktop\.ini"
    r"|\.(DS_Store|_.*|Trash.*|Spotlight.*|fseventsd|snapshots?|nfs\w+|(git)?keep|gitignore)"
)


def key_file() -> Path:
    """Where the key lies when `WAYFOLK_KEY` is not set."""
    return user_config_path("wayfolk") / "key"


def read_key() -> str:
    """The pseudonyms' secret: `WAYFOLK_KEY`, or else the key file, which is made on first use."""
    if key := os.environ.get("WAYFOLK_KEY", "").strip():
        return key
    path = key_file()
    if not path.exists() and create_once(path, secrets.token_hex(32) + "\n"):
        logging.getLogger("wayfolk").warning(
            "Made %s. It is the key to your pseudonyms: back it up, apart from the data. "
            "The workspace cannot be used without it.",
            path,
        )
    if key := path.read_text().strip():
        return key
    raise InputError(f"{path} is empty. Restore it from your backup.")


def key_check() -> str:
    """Tells one key from another without giving it away."""
    return hmac.digest(read_key().encode(), b"\0wayfolk key check", "sha256").hex()[:16]


def workspace() -> Path:
    """`WAYFOLK_HOME`, by default `~/.wayfolk`. A folder that holds other files is refused."""
    home = Path(os.environ.get("WAYFOLK_HOME") or "~/.wayfolk").expanduser().resolve()
    marker = refresh(home) / _MARKER
    # A first run beside this one writes the marker before all else, so look for it again.
    if not marker.exists() and _holds_files(home) and not marker.exists():
        raise InputError(
            f"{home} holds files and is not a Wayfolk workspace, so it was left as it is. "
            "Point WAYFOLK_HOME at a new or empty folder."
        )
    return home


@contextmanager
def sandbox(in_memory: bool = False) -> Iterator[None]:
    """Keep what tasks store in a temporary folder, and leave the workspace as it is.

    With `in_memory`, the folder is made only for a task that cannot do without files.
    """
    folder = Path(gettempdir(), f"wayfolk-{secrets.token_hex(16)}")
    token = _sandbox.set((folder, in_memory))
    try:
        yield
    finally:
        _sandbox.reset(token)
        shutil.rmtree(folder, ignore_errors=True)


def find_sandbox() -> Path | None:
    """Its folder, which may not exist yet."""
    return _sandbox.get()[0]


def is_in_memory() -> bool:
    return _sandbox.get()[1]


def forgotten_file() -> Path:
    """The table, with the one column `person_id`, of people who were erased."""
    return workspace() / "forgotten.parquet"


def stamp_erasures() -> tuple[Any, ...]:
    """What changes with each erasure."""
    path = forgotten_file()
    try:
        status = path.stat()
    except FileNotFoundError:
        return (path,)
    return path, status.st_size, status.st_mtime_ns, status.st_ino


def read_record(path: Path, what: str) -> dict:
    """Read a JSON file that carries a format version, and refuse a newer one by name."""
    try:
        record = read_json(path)
        is_newer = record["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{what} is damaged: {path} is unreadable. Restore it.") from None
    if is_newer:
        raise InputError(
            f"{what} has format {record['format']}, and this Wayfolk reads up to format {FORMAT}. "
            "Upgrade Wayfolk."
        )
    return record


def open_workspace() -> Path:
    """Make the workspace on first use. Refuse one of a newer format or another key."""
    home = workspace()
    marker = home / _MARKER
    if not marker.exists() and find_sandbox():
        return home
    if not marker.exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        create_once(marker, json.dumps({"format": FORMAT, "key_check": key_check()}))
    if read_record(marker, f"The workspace {home}").get("key_check") != key_check():
        raise InputError(
            f"The workspace {home} was made with a different key. Put that key in WAYFOLK_KEY "
            f"or {key_file()}, or point WAYFOLK_HOME at a new folder."
        )
    return home


def _holds_files(path: Path) -> bool:
    if not path.is_dir():
        return path.exists()
    return any(
        _holds_files(entry)
        for entry in path.iterdir()
        if not (_LITTER.fullmatch(entry.name) or entry.match(PARTIAL))
    )
