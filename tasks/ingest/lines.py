"""A text file's lines, in blocks and within the limits, before any is parsed."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from wayfolk.errors import InputError
from wayfolk.tasks.ingest.packing import open_text
from wayfolk.tasks.ingest.sources import Request

MAX_LINE_BYTES = 4 << 20
MAX_FILE_BYTES = 256 << 30
MAX_PACKING = 200  # unpacked over packed size; real exports stay under 50
PACKING_GRACE_BYTES = 256 << 20
SCANNED_BYTES = 256 << 10  # at a time: few enough for the processor's cache
PARSED_BYTES = MAX_LINE_BYTES  # enough to outweigh the cost of a call to polars

_LF, _CR, _QUOTE = b'\n\r"'


def read_blocks(request: Request, block_bytes: int) -> Iterator[bytes]:
    """The file's unpacked bytes."""
    most = min(MAX_FILE_BYTES, max(PACKING_GRACE_BYTES, MAX_PACKING * (request.size or 0)))
    size = 0
    with open_text(request) as file:
        for block in iter(partial(file.read, block_bytes), b""):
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


def read_lines(request: Request, encoding: str) -> Iterator[bytes]:
    """The file in UTF-8, in blocks of whole lines."""
    blocks = read_blocks(request, PARSED_BYTES)
    if not encoding.startswith("utf-8"):
        blocks = as_utf8(blocks, encoding)
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    return cut_at_lines(chain([first], blocks), request.file_name)


def end_lines_alike(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if _CR in block else block


def mark_line_ends(block: bytes) -> np.ndarray:
    """For each byte of a block of whole lines, whether a line ends with it."""
    data = np.frombuffer(block, np.uint8)
    is_end = data == _LF
    if _CR in block:
        is_alone = data == _CR
        is_alone[:-1] &= ~is_end[1:]
        is_end |= is_alone
    return is_end


def mark_quoted(block: bytes) -> np.ndarray:
    """For each byte, whether an odd number of quotes lie at or before it."""
    # A running XOR over 64 bytes at a time, as in simdjson: one byte at a time is 10 times slower.
    bits = np.packbits(np.frombuffer(block, np.uint8) == _QUOTE, bitorder="little")
    words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<i8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= np.bitwise_xor.accumulate(words >> 63)[:-1]
    return np.unpackbits(words.view(np.uint8), count=len(block), bitorder="little").view(bool)
