"""One pass over a file's bytes: its format, fingerprint and encoding, within the limits."""

import gzip
import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, cast

import chardet
import numpy as np

from wayfolk.errors import InputError

MAX_LINE_BYTES = 4 << 20
MAX_FILE_BYTES = 256 << 30
MAX_WORKBOOK_BYTES = 2 << 30  # a workbook is read whole
MAX_PACKING = 200  # unpacked over packed size; real exports stay under 50
PACKING_GRACE_BYTES = 256 << 20

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_WORKBOOK = "xl/workbook."

Kind = Literal["text", "parquet", "excel", "postgres"]


@dataclass(frozen=True)
class FileFormat:
    """What is known of a file before any row is parsed."""

    kind: Kind
    fingerprint: str
    encoding: str = "utf-8"
    quotes: int = 0


def detect_format(path: Path, encoding: str | None) -> FileFormat:
    """Read the whole file once. A text file's fingerprint is that of its unpacked bytes."""
    kind = _find_kind(path)
    if kind != "text":
        with path.open("rb") as file:
            return FileFormat(kind, hashlib.file_digest(file, "sha256").hexdigest())
    content, size, quotes, telling = hashlib.sha256(), 0, 0, b""
    with open_text(path) as file:
        while block := file.read(MAX_LINE_BYTES):
            size += len(block)
            _check_limits(path, size, block)
            content.update(block)
            quotes += _count(block, b'"')
            if not telling and (not block.isascii() or b"\0" in block[:100]):
                telling = _telling_bytes(block, is_first=size == len(block))
    encoding = encoding or chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{path.name}: not text, Excel or Parquet. Export it as one of those; "
            "if it is text, name its `encoding` in the job."
        )
    return FileFormat("text", content.hexdigest(), encoding, quotes)


def count_lines(path: Path) -> int:
    """The line ends in a text file."""
    with open_text(path) as file:
        return sum(_count(block, b"\n") for block in iter(lambda: file.read(MAX_LINE_BYTES), b""))


@contextmanager
def open_text(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a text file, which may be packed with gzip or zip."""
    try:
        if (magic := _magic(path)).startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                yield cast(IO[bytes], packed)
        elif magic == b"PK\x03\x04":
            with zipfile.ZipFile(path) as archive, archive.open(_member(path, archive)) as member:
                yield member
        else:
            with path.open("rb") as file:
                yield file
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile):
        raise InputError(
            f"{path.name}: the archive is cut short or damaged. Copy or export it again."
        ) from None


def _count(block: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0])) if byte in block else 0


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _find_kind(path: Path) -> Kind:
    if (magic := _magic(path)) == b"PAR1":
        return "parquet"
    if magic == b"\xd0\xcf\x11\xe0":
        return "excel"
    if magic == b"PK\x03\x04" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.startswith(_WORKBOOK) for name in archive.namelist()):
                if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise InputError(
                        f"{path.name}: the workbook unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB, "
                        "which is the limit. Save it as CSV."
                    )
                return "excel"
    return "text"


def _member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(".")
    ]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise InputError(
            f"{path.name}: a zip file must hold one table and have no password, and this holds "
            f"{len(members)} files. Unpack it, and give the folder as `path`."
        )
    return members[0]


def _check_limits(path: Path, size: int, block: bytes) -> None:
    if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
        raise InputError(
            f"{path.name}: a line is over {MAX_LINE_BYTES >> 20} MB, which is the limit. "
            "Check that this is a table with one row a line."
        )
    if size > min(MAX_FILE_BYTES, max(PACKING_GRACE_BYTES, MAX_PACKING * path.stat().st_size)):
        raise InputError(
            f"{path.name}: it unpacks to over {MAX_PACKING} times its size or over "
            f"{MAX_FILE_BYTES >> 30} GB, which are the limits. Unpack it, or split it by day."
        )


def _telling_bytes(block: bytes, is_first: bool) -> bytes:
    """The part of a block that tells its encoding: in most encodings, its non-ASCII lines."""
    if is_first and b"\0" in block[:100]:
        return block[:65536]
    lines = block.splitlines()
    whole = lines if len(block) < MAX_LINE_BYTES else lines[:-1]
    return b"\n".join([line for line in whole if not line.isascii()][:2000])
