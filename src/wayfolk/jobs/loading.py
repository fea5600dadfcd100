"""Reading a job file."""

import os
import tomllib
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import flatten_inputs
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
    named = deepcopy(settings)
    for override in overrides:
        _apply_override(settings, override)
    job = validate_job(path.absolute(), settings)
    return job.as_trial() if overrides_inputs(settings, named, job.folder) else job


def validate_job(file: Path, settings: dict[str, Any]) -> Job:
    """The job of a file's settings, or an error that names the keys at fault."""
    try:
        return job_class(settings.get("flow")).of_file(file, settings)
    except ValidationError as error:
        raise InputError(f"{file.name}: {describe_faults(error)}") from None
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None


def overrides_inputs(given: dict[str, Any], named: dict[str, Any], folder: Path) -> bool:
    """Whether the settings `given` change an input of those `named`. To add one is no change."""

    def describe(settings: dict[str, Any], name: str) -> list[dict[str, Any]]:
        sources = [inputs.get(name, {}) for inputs in _list_input_tables(settings)]
        paths = (Path(str(source.get("path"))).expanduser() for source in sources)
        return [
            source | {"path": os.path.realpath(folder / path)}
            for source, path in zip(sources, paths, strict=True)
        ]

    names = {name for inputs in _list_input_tables(named) for name in inputs}
    return any(describe(given, name) != describe(named, name) for name in names)


def describe_faults(error: ValidationError) -> str:
    """A line for each key at fault, without the values given."""
    return "\n".join(
        f"{'.'.join(map(str, fault['loc']))}: ".removeprefix(": ")
        + fault["msg"].removeprefix("Value error, ")
        for fault in error.errors()
    )


def _list_input_tables(settings: dict[str, Any]) -> list[dict[str, Any]]:
    return [flatten_inputs(one.get("inputs", {})) for one in (settings, settings.get("score", {}))]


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
        value = value if "://" in str(value) else str(Path(str(value)).expanduser().absolute())
    _table_at(settings, tables)[last] = value
    # What the user typed also beats what the file tells scoring to read instead.
    instead = settings.get("score", {})
    for name in tables:
        instead = instead.get(name, {}) if isinstance(instead, dict) else {}
    if tables[1:] and tables[0] == "inputs" and instead:
        _table_at(settings, ["score", *tables])[last] = value


def _table_at(settings: dict[str, Any], names: list[str]) -> dict[str, Any]:
    for name in names:
        settings = settings.setdefault(name, {})
        if not isinstance(settings, dict):
            raise InputError(f"--set: '{name}' is a value, so it has no keys of its own.")
    return settings
