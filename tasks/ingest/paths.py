"""What an input's `path` says of a file: whether it is data, its columns, and its shown name."""

import re
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import spell_path
from wayfolk.storage.masking import PARTITION, mask_path, mask_value

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_PLACEHOLDER = r"\{[^\W\d][\w ]*\}"
_WILDCARD = re.compile(rf"((?<=/)\*\*/|\*+|\?|\[[^/\]]+\]|{_PLACEHOLDER})")
_DAY = "[0-9][0-9][0-9][0-9]-[0-1][0-9]-[0-3][0-9]"
_NOT_DATA = re.compile(
    r"^readme|\.(md|toml|pdf|md5|sha256|tmp|part|crc|_copying_)$|\$folder\$$", re.IGNORECASE
)
_WORKING = re.compile(r"\.|~\$|_(temporary|tmp|task_tmp|delta_log|spark_metadata|SUCCESS)\b")


def find_root(path: Path) -> Path:
    """The part of a path that comes before any wildcard or `{name}`."""
    first = next((k for k, part in enumerate(path.parts) if _WILDCARD.search(part)), None)
    return Path(*path.parts[:first])


def find_prefix(path: Path) -> str:
    """The text with which every file of the path begins."""
    return _WILDCARD.split(path.as_posix())[0]


def as_glob(path: Path) -> str:
    """The path with a wildcard in place of each `{name}`."""
    return re.sub(rf"\**(?:{_PLACEHOLDER}\**)+", "*", str(path).replace("{date}", _DAY))


def takes_folders(path: Path) -> bool:
    """Whether a folder that fits the path is read. `logs/*` is only the files in `logs`."""
    return "=" in path.name or path.name == "**" or not re.search(r"[*?]", path.name)


def stands_for(path: Path, file: Path) -> bool:
    """Whether a file that was found fits the path, and is neither a note nor work in progress."""
    if not (found := _compile(path)[0].fullmatch(file.as_posix())):
        return False

    def is_hidden(name: str) -> bool:
        is_value = "=" in name or name.startswith(found.groups())
        return name not in path.parts and (not is_value or bool(_WORKING.match(name)))

    is_note = file.name != path.name and _NOT_DATA.search(file.name)
    return not is_note and not any(is_hidden(name) for name in file.parts if name[0] in "._~")


def read_placeholders(path: Path, file: Path) -> dict[str, str]:
    """What stands in a file's path for each `{name}`, `{date}` included."""
    expression, names = _compile(path)
    found = expression.fullmatch(file.as_posix()) if file != path else None
    return dict(zip(names, found.groups(), strict=True)) if found else {}


def read_columns(path: Path, file: Path) -> dict[str, str | None]:
    """The raw values that a file's `key=value` folders and each `{column}` give to all its rows."""
    folders = filter(None, map(PARTITION.fullmatch, file.parts[:-1]))
    columns = {unquote(folder["key"]): unquote(folder["value"]) for folder in folders}
    values = read_placeholders(path, file)
    shortest = _compile(path, lazy="?")[0].fullmatch(file.as_posix()) if values else None
    if shortest and shortest.groups() != tuple(values.values()):
        raise InputError(
            f"{mask_path(spell_path(path))}: a file fits this path in two ways, which give other "
            "values to its columns. Put more of the fixed text of its name into `path`."
        )
    for name, value in values.items():
        if name != "date":
            columns[name] = unquote(value) if f"={{{name}}}" in str(path) else value
    return {name: None if value == NO_VALUE else value for name, value in columns.items()}


def name_below_root(path: Path, file: Path) -> str:
    """A file's name with the folders that tell it from the path's others, and no column's value."""
    expression, names = _compile(path)
    text = file.as_posix()
    if file == path or not (found := expression.fullmatch(text)):
        return file.name
    for number in range(len(names), 0, -1):
        if names[number - 1] != "date":
            value = re.escape(found[number])
            before, after = text[: found.start(number)], text[found.end(number) :]
            hidden = mask_value(found[number])
            text = before + hidden + re.sub(rf"(?<![^\W_]){value}(?![^\W_])", hidden, after)
    return "/".join(Path(text).parts[len(find_root(path).parts) :]) or file.name


def name_file(path: Path, file: Path) -> str:
    """What messages and reports call a file of this path."""
    return mask_path(name_below_root(path, file))


@lru_cache(maxsize=256)
def _compile(path: Path, lazy: str = "") -> tuple[re.Pattern[str], list[str]]:
    """An expression that the path's files match, and the name of each of its groups."""
    expression = ""
    names: list[str] = []
    for number, piece in enumerate(_WILDCARD.split(path.as_posix())):
        name = piece[1:-1]
        if number % 2 == 0:
            expression += re.escape(piece)
        elif piece[0] == "[":  # a folder's name may hold brackets
            signs = re.escape(name.removeprefix("!")).replace(r"\-", "-")
            expression += f"(?:{re.escape(piece)}|[{'^/' if name[0] == '!' else ''}{signs}])"
        elif piece[0] != "{":
            expression += {"**/": f"(?:[^/]+/)*{lazy}", "?": "[^/]"}.get(piece, f"[^/]*{lazy}")
        elif name in names:
            expression += f"(?:\\{names.index(name) + 1})"
        else:
            names.append(name)
            expression += f"({_DAY if name == 'date' else '[^/]+' + lazy})"
    return re.compile(expression + ("(?:/.+)?" if takes_folders(path) else ""), re.DOTALL), names
