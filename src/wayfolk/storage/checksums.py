"""Telling a damaged folder from a whole one."""

import zlib
from pathlib import Path

from wayfolk.storage.writing import read_json, write_json

CHECKSUMS = "checksums.json"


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
