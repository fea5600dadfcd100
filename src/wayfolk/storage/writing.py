"""Writing so that a reader sees all of a file or folder or none, and can tell a damaged one."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_json

HASH = "[0-9a-f]" * 32  # as a glob
PARTIAL = f".partial-{HASH}"  # the names that `scratch` gives
CHECKSUMS = "checksums.json"


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An unused name in `folder`. Whatever still has that name afterwards is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".partial-{uuid.uuid4().hex}"
    try:
        yield path
    finally:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Write to the name that this yields; it becomes `path` if the block succeeds."""
    with scratch(path.parent) as partial:
        if private:
            partial.touch(mode=0o600)
        yield partial
        move(partial, path)


def move(source: Path, target: Path) -> None:
    """Rename. NFS reports an error where a request that it has carried out is sent again."""
    try:
        source.rename(target)
    except OSError:
        refresh(target.parent)
        if os.path.lexists(source) or not os.path.lexists(target):
            raise


def refresh(folder: Path) -> Path:
    """Open the folder, so that NFS forgets which names it has found missing there."""
    with suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    return folder


def create_once(path: Path, text: str) -> bool:
    """Write a file for its owner alone, unless another process was first. Say whether we were."""
    with scratch(path.parent) as partial:
        partial.touch(mode=0o600)
        partial.write_text(text)
        try:
            os.link(partial, path)
        except FileExistsError:
            return partial.stat().st_nlink == 2  # as in `move`, it may be our own request again
    return True


def write_json(path: Path, value: Any) -> None:
    """Write standard JSON: NumPy values become plain ones, and NaN becomes null."""
    text = to_json(value, indent=1, inf_nan_mode="null", fallback=lambda array: array.tolist())
    with replacing(path) as partial:
        partial.write_bytes(text)


def read_json(path: Path) -> Any:
    """Read what `write_json` wrote."""
    return json.loads(path.read_bytes())


def seal(folder: Path) -> None:
    """Record the checksum of every file."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != CHECKSUMS]
    checksums = {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(files)}
    write_json(folder / CHECKSUMS, checksums)


def is_intact(folder: Path) -> bool:
    """Whether every file is as it was when the folder was sealed."""
    try:
        sealed = read_json(folder / CHECKSUMS)
        return all(checksum(folder / name) == value for name, value in sealed.items())
    except (OSError, ValueError):
        return False


def checksum(path: Path) -> int:
    """The file's CRC-32."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            value = zlib.crc32(block, value)
    return value
