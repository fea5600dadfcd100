"""One pass over a file's bytes: its format, fingerprint, encoding and number of lines."""

import hashlib
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.tasks.ingest import lines
from wayfolk.tasks.ingest.encodings import detect_encoding, take_sample
from wayfolk.tasks.ingest.packing import ZIP
from wayfolk.tasks.ingest.sources import Request

MAX_WORKBOOK_BYTES = 2 << 30  # a workbook is read whole
TOP_ROWS = 200  # the header is looked for among these
END_ROWS = 10  # and a footer among these

_WORKBOOK = "xl/workbook."
_END_BYTES = 16384

Kind = Literal["text", "parquet", "excel", "postgres", "frame"]
Rows = list[list[str]]


@dataclass(frozen=True)
class FileFormat:
    """What is known of a file before any row is parsed."""

    kind: Kind
    fingerprint: str
    encoding: str = "utf-8"
    has_open_quotes: bool = False  # some line ends inside quotes, or has a lone one
    rows: int | None = None  # titles and header included; not counted by the parser


def find_kind(request: Request) -> Kind:
    """The format that the file's content shows."""
    with request.open() as file:
        if (magic := file.read(4)) == b"PAR1":
            return "parquet"
        if magic == b"\xd0\xcf\x11\xe0":
            return "excel"
        if magic != ZIP or not zipfile.is_zipfile(file):
            return "text"
        members = zipfile.ZipFile(file).infolist()
    if not any(member.filename.startswith(_WORKBOOK) for member in members):
        return "text"
    if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{request.file_name}: the workbook unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB, "
            "which is the limit. Save it as CSV."
        )
    return "excel"


def fingerprint_bytes(request: Request) -> str:
    """A hash of the file as stored. S3 has one of its own, which saves fetching the object."""
    if listed := request.listed:
        return hashlib.sha256(f"{listed.size} {listed.etag}".encode()).hexdigest()
    content = hashlib.sha256()
    with request.open() as file:
        while block := file.read(lines.SCANNED_BYTES):
            content.update(block)
    return content.hexdigest()


def scan_text(request: Request) -> tuple[FileFormat, list[str], list[str]]:
    """Read a text file once. Gives its format, its first lines and its last."""
    shown, blocks = request.file_name, lines.read_blocks(request, lines.SCANNED_BYTES)
    first = next(blocks, b"")
    encoding = request.source.encoding
    if not encoding and (sample := take_sample(_drop_cut_line(first), is_first=True)):
        encoding = detect_encoding(sample, shown, request.name)
    blocks = chain([first], blocks)
    # In UTF-16 and its like, the byte of a line end or a quote may be half of another character.
    is_recoded = encoding and ("2022" in encoding or not '"\n'.encode(encoding).endswith(b'"\n'))
    content, count, has_open_quotes, end = hashlib.sha256(), 0, False, b""
    top: list[bytes] = []
    with explained(request, encoding):
        if encoding and is_recoded:
            blocks = lines.as_utf8(blocks, encoding)
        for block in lines.cut_at_lines(blocks, shown):
            if not encoding and (sample := take_sample(block, is_first=False)):
                encoding = detect_encoding(sample, shown, request.name)
            content.update(block)
            if count < TOP_ROWS:
                top += block.splitlines()[: TOP_ROWS - count]
            is_end = lines.mark_line_ends(block)
            count += int(np.count_nonzero(is_end))
            if not has_open_quotes and b'"' in block:
                has_open_quotes = bool((is_end & lines.mark_quoted(block)).any())
            end = end[-_END_BYTES:] + block[-_END_BYTES:]
    encoding = encoding or "utf-8"
    codec = "utf-8" if is_recoded else encoding.removesuffix("-sig")
    with explained(request, encoding):
        first_lines = [line.decode(codec).removeprefix("\ufeff") + "\n" for line in top]
    last_lines = [line.decode(codec, "replace") for line in end.splitlines()[1:][-END_ROWS:]]
    file_format = FileFormat("text", content.hexdigest(), encoding, has_open_quotes, count)
    return file_format, first_lines, last_lines


def _drop_cut_line(block: bytes) -> bytes:
    """The block without the start of a line that goes on in the next, as its last word may."""
    is_whole = len(block) < lines.SCANNED_BYTES
    return block if is_whole else block[: max(block.rfind(b"\n"), block.rfind(b"\r"), 100)]


@contextmanager
def explained(request: Request, encoding: str | None = None) -> Iterator[None]:
    """Put a parser's error, which may quote a cell, into our own words."""
    import fastexcel

    try:
        yield
    except (UnicodeError, OSError, pa.ArrowException, fastexcel.FastExcelError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        # Arrow minds the number of columns only in a row that it could not decode for us.
        if isinstance(error, UnicodeError) or re.search(r"UTF8|Expected \d+ columns", str(error)):
            cause = f"part of it is not {encoding or 'utf-8'} text. Name its `encoding` in the job"
        elif "straddl" in str(error):
            limit = lines.MAX_LINE_BYTES >> 20
            cause = f"a row is over {limit} MB, or a quote is never closed. Mend it"
        else:
            cause = "it is cut short, damaged or locked with a password. Export it again"
        raise InputError(f"{request.file_name}: {cause}.") from None
