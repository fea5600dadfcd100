"""Which encoding a file's bytes are in. chardet says; where it is in doubt, the job must."""

import codecs
import re
from itertools import filterfalse, islice

import chardet

from wayfolk.errors import InputError

# chardet scores a few words of a legacy encoding at 0.001 to 0.2, and a wrong guess near 0.
MIN_CONFIDENCE = 0.001
MAX_RIVALRY = 3  # how many times better another encoding may score, as close kin often do
SAMPLE_LINES = 2000

_READ = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
# Too like those to be chosen on a few words, yet their files must not pass for one of them.
_RIVALS = ["big5hkscs", "cp932", "cp949", "cp1250", "cp1251", "cp1253", "cp1254", "cp1256"]
_WORD = re.compile(rb"[A-Za-z]{0,40}(?:[\x80-\xff].?[A-Za-z]*)+")


def take_sample(block: bytes, is_first: bool) -> bytes:
    """What tells of a block's encoding: each non-ASCII word once, as repeats mislead chardet."""
    if is_first and (b"\0" in block[:100] or block[:2] in (b"\xff\xfe", b"\xfe\xff")):
        return block[:65536]
    if block.isascii():
        return b""
    lines = islice(filterfalse(bytes.isascii, block.splitlines()), SAMPLE_LINES)
    return b" ".join(dict.fromkeys(_WORD.findall(b"\n".join(lines)))) + b"\n"


def detect_encoding(sample: bytes, shown: str, name: str) -> str:
    """The encoding of a sample from the file `shown`, of the input `name`."""
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_READ + _RIVALS, no_match_encoding=None
    )
    best = guesses[0]
    for guess in guesses:
        encoding = codecs.lookup(guess["encoding"] or "ascii").name
        if encoding in _READ and guess["confidence"] >= MIN_CONFIDENCE:
            is_close = guess["confidence"] * MAX_RIVALRY >= best["confidence"]
            if is_close or _decode(sample, encoding) == _decode(sample, best["encoding"]):
                return encoding
    if best["encoding"] is None and best["confidence"]:
        raise InputError(
            f"{shown}: not text, Excel or Parquet, but {best['mime_type']}. Unpack it, or export "
            "it as one of those; if it is text, name its `encoding` in the job."
        )
    raise InputError(
        f"{shown}: it is not UTF-8, and its `encoding` cannot be told for sure. Save it as UTF-8, "
        f'or name the encoding in the job file:  [inputs.{name}]  encoding = "'
        f'{(best["encoding"] or "...").lower()}", if that is it.'
    )


def _decode(sample: bytes, encoding: str | None) -> str:
    return sample.decode(encoding or "ascii", "replace")
