"""Reading a job file."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.registry import job_class


def load_job(path: str | Path, overrides: Iterable[str] = ()) -> Job:
    """Read a TOML job file. Each override is `key=value`, as `--set` takes it."""
    path = Path(path).expanduser()
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a job file.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path.name}: not a TOML file in UTF-8: {error}") from None
    settings.setdefault("name", path.stem)
    for override in overrides:
        _apply_override(settings, override)
    try:
        return job_class(settings.get("flow")).model_validate(
            settings, context={"folder": path.absolute().parent}
        )
    except ValidationError as error:
        raise InputError(f"{path.name}: {describe_faults(error)}") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def describe_faults(error: ValidationError) -> str:
    """A line for each key at fault, without the values given."""
    return "\n".join(
        f"{'.'.join(map(str, fault['loc']))}: ".removeprefix(": ")
        + fault["msg"].removeprefix("Value error, ")
        for fault in error.errors()
    )


def _apply_override(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: write key=value, such as method=paper.")
    *tables, last = key.strip().split(".")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    if last == "path":  # typed at the prompt, so relative to where the user stands
        value = str(Path(str(value)).expanduser().absolute())
    _table_at(settings, tables)[last] = value
    # What the user typed also beats what the file tells scoring to read instead.
    if (
        tables[:1] == ["inputs"]
        and settings.get("score", {}).get("inputs", {}).keys() & tables[1:2]
    ):
        _table_at(settings, ["score", *tables])[last] = value


def _table_at(settings: dict[str, Any], names: list[str]) -> dict[str, Any]:
    for name in names:
        settings = settings.setdefault(name, {})
        if not isinstance(settings, dict):
            raise InputError(f"--set: '{name}' is a value, so it has no keys of its own.")
    return settings
