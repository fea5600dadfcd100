"""Which files an input's path stands for."""

import glob
import re
from datetime import date
from pathlib import Path

from wayfolk.errors import InputError

_NOT_DATA = re.compile(r"^[._~]|^readme|\.(md|toml|pdf|md5|sha256|tmp|part|crc)$", re.IGNORECASE)


def find_files(name: str, path: Path, day: date, is_log: bool) -> list[Path]:
    """The files of a file, a folder or a glob. In a log, `{date}` is every day up to `day`."""
    if is_log and "{date}" in str(path):
        files = [file for held, files in find_days(path).items() if held <= day for file in files]
    else:
        path = Path(str(path).replace("{date}", day.isoformat()))
        files = _expand(path)
    if not files:
        raise InputError(f"{path}: no such file. Check `path` under [inputs.{name}].")
    return files


def find_days(path: Path) -> dict[date, list[Path]]:
    """The files of each day for which a path with `{date}` has any, oldest first."""
    shape = "[0-9][0-9][0-9][0-9]-[0-1][0-9]-[0-3][0-9]"
    found = glob.glob(str(path).replace("{date}", shape), recursive=True)  # noqa: PTH207
    named = {text for match in found for text in re.findall(r"\d{4}-\d\d-\d\d", match)}
    days = {text: _expand(Path(str(path).replace("{date}", text))) for text in sorted(named)}
    return {date.fromisoformat(text): files for text, files in days.items() if files}


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    found = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    return sorted(file for file in found if file.is_file() and not _NOT_DATA.search(file.name))
