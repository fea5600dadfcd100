"""A text file's lines, in blocks and within the limits, before any is parsed."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.tasks.ingest.packing import open_text
from wayfolk.tasks.ingest.sources import Request

MAX_LINE_BYTES = 4 << 20
MAX_FILE_BYTES = 256 << 30
MAX_PACKING = 200  # unpacked over packed size; real exports stay under 50
PACKING_GRACE_BYTES = 256 << 20
BLOCK_BYTES = 1 << 20

_LF, _CR, _QUOTE = b'\n\r"'


def read_blocks(request: Request) -> Iterator[bytes]:
    """The file's unpacked bytes."""
    most = min(MAX_FILE_BYTES, max(PACKING_GRACE_BYTES, MAX_PACKING * (request.size or 0)))
    size = 0
    with open_text(request) as file:
        for block in iter(partial(file.read, BLOCK_BYTES), b""):
            if (size := size + len(block)) > most:
                raise InputError(
                    f"{request.file_name}: it unpacks to over {MAX_PACKING} times its size or over "
                    f"{MAX_FILE_BYTES >> 30} GB, which are the limits. "
                    "Unpack it, or split it by day."
                )
            yield block


def as_utf8(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    return (text.encode() for text in codecs.iterdecode(blocks, encoding))


def cut_at_lines(blocks: Iterable[bytes], shown: str) -> Iterator[bytes]:
    """The same bytes in blocks of whole lines, the last of which is given its line end."""
    rest = b""
    for block in blocks:
        ends = [end for end in (block.find(b"\n"), block.find(b"\r")) if end >= 0]
        if len(rest) + min(ends, default=len(block)) > MAX_LINE_BYTES:
            raise InputError(
                f"{shown}: a line is over {MAX_LINE_BYTES >> 20} MB, which is the limit. "
                "Check that this is a table with one row a line."
            )
        cut = block.rfind(b"\n") + 1
        cut = max(cut, block.rfind(b"\r", cut, -1) + 1)  # a last \r may be half of \r\n
        if cut:
            yield rest + memoryview(block)[:cut]
        rest = block[cut:] if cut else rest + block
    if rest:
        yield rest + b"\n"


def read_texts(request: Request, encoding: str) -> Iterator[str]:
    """The file's text in blocks of whole lines, each of which ends in `\\n`."""
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    for block in cut_at_lines(as_utf8(read_blocks(request), encoding), request.file_name):
        yield (
            block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if _CR in block else block
        ).decode()


def split_lines(text: str) -> pl.Series:
    """The lines of one of `read_texts`' blocks."""
    return pl.Series("line", [text[:-1]]).str.split("\n").explode()


def count_lines(block: bytes) -> tuple[int, bool]:
    """The lines in a block of whole lines, and whether any has an odd number of quotes."""
    data = np.frombuffer(block, np.uint8)
    is_end = data == _LF
    if _CR in block:
        is_alone = data == _CR
        is_alone[:-1] &= ~is_end[1:]
        is_end |= is_alone
    if _QUOTE not in block:
        return int(np.count_nonzero(is_end)), False
    ends = np.flatnonzero(is_end)
    is_odd = np.bitwise_xor.reduceat((data == _QUOTE).view(np.uint8), np.append(0, ends[:-1]))
    return len(ends), bool(is_odd.any())
