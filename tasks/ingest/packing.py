"""The bytes of a text file, out of whatever it is packed in."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.tasks.ingest.sources import Request

ZIP = b"PK\x03\x04"
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_TAR = re.compile(rb".{257}ustar(\x00|  \x00)", re.DOTALL)
_HEAD_BYTES = 512
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


@contextmanager
def open_text(request: Request) -> Iterator[IO[bytes]]:
    """The file's bytes. It may be packed with gzip, bzip2, xz or zstd, or in a zip or a tar."""
    with ExitStack() as stack:
        file = stack.enter_context(request.open())
        try:
            if (head := _peek(file)).startswith(ZIP):
                file = stack.enter_context(_open_zip(request, file))
            for magic, unpack in _UNPACKERS.items():
                if re.match(magic, head):
                    file = stack.enter_context(io.BufferedReader(unpack(file)))
            if _TAR.match(_peek(file)):
                file = stack.enter_context(_open_tar(request, file))
            yield file
            stack.close()  # a tar's further members are met only now
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # the disk's fault, and not the file's
                raise
            raise InputError(
                f"{request.file_name}: the archive is cut short or damaged. "
                "Copy or export it again."
            ) from None


def _peek(file: Any) -> bytes:
    return file.peek(_HEAD_BYTES)


@contextmanager
def _open_zip(request: Request, file: IO[bytes]) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(file) as archive:
        members = [one for one in archive.infolist() if not one.is_dir() and _shows(one.filename)]
        if len(members) != 1 or members[0].flag_bits & 1:
            raise InputError(
                f"{request.file_name}: a zip file must hold one table and have no password, and "
                f"this holds {len(members)} files. Unpack it, and give the folder as `path`."
            )
        with archive.open(members[0]) as member:
            yield member


@contextmanager
def _open_tar(request: Request, file: IO[bytes]) -> Iterator[IO[bytes]]:
    with tarfile.open(fileobj=file, mode="r|", bufsize=1 << 20) as archive:
        members = (one for one in archive if one.isfile() and _shows(one.name))
        if (first := next(members, None)) and (member := archive.extractfile(first)):
            yield member
        if not first or next(members, None):
            raise InputError(
                f"{request.file_name}: it is a tar archive, which must hold one table and nothing "
                "else. Unpack it, and give the folder as `path`."
            )


def _shows(name: str) -> bool:
    return not Path(name).name.startswith(".")
