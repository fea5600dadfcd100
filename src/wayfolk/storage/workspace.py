"""The folder in which Wayfolk keeps tables, models and runs.

workspace.json       the format version, and a check of the key
tables/              the pseudonymised rows of each input file
derived/             what tasks made of them; it can always be made again
models/<name>/v1/    a model version, with its erasable tables in people/
runs/<name>/<run>/   a run's output
forgotten.parquet    the pseudonyms that are kept out of every run
ledger.json          each job's tables, retention and way of spelling ids
server.json          where `wayfolk serve` listens, while it does
"""

import json
import os
import re
from pathlib import Path

from wayfolk.errors import InputError
from wayfolk.storage.key import key_check, key_file
from wayfolk.storage.writing import PARTIAL, create_once, read_json

FORMAT = 2

_MARKER = "workspace.json"
# What a file system, a desktop or git leaves in a folder that its owner takes for empty.
_LITTER = re.compile(
    r"lost\+found|Thumbs\.db|desktop\.ini"
    r"|\.(DS_Store|_.*|Trash.*|Spotlight.*|fseventsd|snapshots?|nfs\w+|(git)?keep|gitignore)"
)


def workspace() -> Path:
    """`WAYFOLK_HOME`, by default `~/.wayfolk`. A folder that holds other files is refused."""
    home = Path(os.environ.get("WAYFOLK_HOME") or "~/.wayfolk").expanduser().resolve()
    marker = home / _MARKER
    # A first run beside this one writes the marker before all else, so look for it again.
    if not marker.exists() and _holds_files(home) and not marker.exists():
        raise InputError(
            f"{home} holds files and is not a Wayfolk workspace, so it was left as it is. "
            "Point WAYFOLK_HOME at a new or empty folder."
        )
    return home


def forgotten_file() -> Path:
    """The table, with the one column `person_id`, of people who were erased."""
    return workspace() / "forgotten.parquet"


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
