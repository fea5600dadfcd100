"""Headers and paths as they may be shown and stored: with whatever could be an id masked."""

import hmac
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from wayfolk.schemas import fold_header
from wayfolk.storage.workspace import read_key

DATE_IN_NAME = (
    r"(?<!\d)(?:(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d|\d\d[-_.]\d\d[-_.](?:19|20)\d\d)"
    r"(?:[T_ -]?[0-2]\d(?:[-:.]?[0-5]\d){0,2})?(?!\d)"
)
PARTITION = re.compile(r"(?P<key>[^\W\d][\w .%-]*)=(?P<value>[^/]*)")  # a folder, as Hive names it
_CALENDAR_KEYS = ("year", "month", "day", "hour")
_ID_LIKE = re.compile(
    r"(?P<email>[\w.+-]+@[\w-]+(?:\.(?!csv|tsv|txt|gz|zip|parquet|xls)[\w-]+)+)"
    rf"|(?P<date>{DATE_IN_NAME})"
    r"|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?<![A-Za-z0-9])(?=[A-Za-z0-9]{12})(?:[A-Za-z]*\d+[A-Za-z]+){3}[A-Za-z0-9]*"
    r"|(?<![\d#])(?:\+?\d{7,}|\+?(?:\d[ ()-]{0,2}){8,}\d|(?:\d{1,3}\.){3}\d{1,3})"
)


def mask(text: str, digits: int = 6) -> str:
    """A short keyed stand-in, which tells one masked text from another."""
    digest = hmac.digest(read_key().encode(), b"mask\x1f" + fold_header(text).encode(), "sha256")
    return "#" + digest.hex()[:digits]


def mask_ids(text: str) -> str:
    """The text with its e-mail addresses, long numbers and random strings masked. Dates stay."""
    return _ID_LIKE.sub(lambda found: found["date"] or mask(found[0]), text)


def mask_value(value: str) -> str:
    """A column's value in a path, which may be an id whatever it looks like. Dates stay."""
    return value if re.fullmatch(rf"{DATE_IN_NAME}|#[0-9a-f]{{6}}", value) else mask(value)


def mask_path(path: str) -> str:
    """A path with its id-like parts masked, and the values of its `key=value` folders."""

    def mask_folder(name: str) -> str:
        found = PARTITION.fullmatch(name)
        if not found or found["key"].lower() in _CALENDAR_KEYS or re.search(r"[*?{]", name):
            return mask_ids(name)
        return f"{mask_ids(found['key'])}={mask_value(found['value'])}"

    *folders, last = path.split("/")
    return "/".join(
        [*map(mask_folder, folders), mask_ids(last) if "." in last else mask_folder(last)]
    )


def unmask_path(masked: str) -> str:
    """The path on this machine that was masked so. A part that no file fits stays masked."""
    parts = masked.split("/")
    for k in (k for k, part in enumerate(parts) if "#" in part and masked.startswith("/")):
        names = (found.name for found in Path("/", *parts[:k]).glob("*"))
        rest = "/" if k < len(parts) - 1 else ""
        fitting = (name for name in names if mask_path(name + rest) == parts[k] + rest)
        parts[k] = next(fitting, parts[k])
    return "/".join(parts)


def mask_paths(settings: Any, change: Callable[[str], str] = mask_path) -> Any:
    """A job's settings, as JSON, with every `path` masked, or else changed."""
    if not isinstance(settings, dict):
        return settings
    return {
        key: change(value)
        if key == "path" and isinstance(value, str)
        else mask_paths(value, change)
        for key, value in settings.items()
    }


def as_name(header: str) -> str:
    """A header as a column's name. polars would take `*` and `^a$` for patterns."""
    return f"({header})" if header == "*" or (header[:1], header[-1:]) == ("^", "$") else header


def column_key(header: str) -> str:
    """What a header is matched by, whether it is masked yet or not."""
    return _find_plain_key(header) or fold_header(as_name(mask_ids(header)))


@lru_cache(maxsize=20_000)
def _find_plain_key(header: str) -> str | None:
    """None for a header with an id in it, whose mask depends on the key."""
    return None if _ID_LIKE.search(header) else fold_header(as_name(header))
