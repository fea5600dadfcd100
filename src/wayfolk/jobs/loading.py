"""Reading a job from its file, or as Python gives it."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from datetime import date, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import GROUPS, SOURCES, flatten_inputs
from wayfolk.jobs.job import Job, lay_over, replace_source
from wayfolk.jobs.settings import suggest
from wayfolk.registry import job_class

JobLike = Job | str | os.PathLike[str] | Mapping[str, Any]
Sources = dict[str, dict[str, Any]]  # by input: its `path` or its `frame`

NOT_GIVEN = "not given"  # the `frame` of an input that has no source. Only reading it is a fault.


def load_job(path: str | Path, overrides: Iterable[str] = ()) -> Job:
    """Read a TOML job file. Each override is `key=value`, as `--set` takes it."""
    path = Path(path).expanduser()
    settings = _read_settings(path)
    named = deepcopy(settings)
    for override in overrides:
        _apply_override(settings, override)
    job = validate_job(path.absolute(), settings)
    return job.as_trial() if overrides_inputs(settings, named, job.folder) else job


def take_job(given: JobLike, sources: Sources | None = None, scoring: bool = False) -> Job:
    """A job, its file or its keys, with these sources in place of its own.

    A dict's paths start from the current folder, and its `name` is by default its flow's.
    """
    if isinstance(given, Job):
        if not sources:
            return given
        file, settings = given.folder / "the job", given.model_dump(exclude_unset=True)
        settings.setdefault("flow", given.flow)
    elif isinstance(given, Mapping):
        file, settings = Path.cwd() / "the job", {"name": given.get("flow"), **deepcopy(given)}
    elif isinstance(given, str | os.PathLike):
        file = Path(given).expanduser().absolute()
        settings = _read_settings(Path(given).expanduser())
    else:
        raise InputError(
            f"A job is the path of a job file, or a dict of its keys, and not a "
            f'{type(given).__name__}. Give frames beside it:  inputs={{"people": frame}}'
        )
    kind = type(given) if isinstance(given, Job) else job_class(settings.get("flow"))
    is_trial = sources is not None and _lay_sources(kind, settings, sources, scoring)
    try:
        job = given.with_settings(settings) if isinstance(given, Job) else None
    except ValidationError as error:
        raise InputError(f"{file.name}: {describe_faults(error)}") from None
    job = job or validate_job(file, settings)
    return job.as_trial() if is_trial else job


def name_sources(sources: Sources, names: list[str]) -> Sources:
    """The sources under the whole `names` of their inputs: `orders` is `logs.orders`."""
    whole = {name: name for name in names} | {name.rpartition(".")[2]: name for name in names}
    for name in sources:
        if name not in whole:
            short = list(dict.fromkeys(name.rpartition(".")[2] for name in names))
            raise InputError(f"The job has no input '{name}'. {suggest(str(name), short)}")
    return {whole[name]: source for name, source in sources.items()}


def take_day(day: date | str | None) -> date | None:
    """A date, a time's date, or text such as 2026-03-31."""
    if day is None or isinstance(day, date):
        return day.date() if isinstance(day, datetime) else day
    try:
        return date.fromisoformat(str(day))
    except ValueError:
        raise InputError(f"'{day}' is no date. Write one as 2026-03-31.") from None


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


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a job file.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path.name}: not a TOML file in UTF-8: {error}") from None
    settings.setdefault("name", path.stem)
    return settings


def _lay_sources(
    kind: type[Job], settings: dict[str, Any], sources: Sources, scoring: bool
) -> bool:
    """Put the sources into the settings, and say whether one replaced a source of the job's."""
    inputs = settings.setdefault("inputs", {})
    try:
        held, instead = _list_input_tables(settings)
        is_plain = all(isinstance(one, dict | None) for one in (*held.values(), *instead.values()))
    except (AttributeError, ValueError):
        is_plain = False
    if not is_plain:
        raise InputError(
            "The job's `inputs` must have a table of keys for each input, such as [inputs.people] "
            'or [inputs.logs.NAME]. Frames go beside the job:  inputs={"people": frame}'
        )
    possible: Any = kind.model_fields["inputs"].annotation
    names = [name for name in possible.model_fields if name not in GROUPS]
    added = [name for name in sources if str(name).partition(".")[0] in GROUPS and "." in name]
    is_trial = False
    for name, source in name_sources(sources, [*names, *held, *added]).items():
        is_trial |= _has_source(held.get(name)) or (scoring and _has_source(instead.get(name)))
        if "." in name:
            inputs.setdefault(name.partition(".")[0], {})
        lay_over(inputs, name, source)
        if scoring and name in instead:
            instead[name] = replace_source(instead[name], source)
            settings["score"]["inputs"] = instead
    for source in flatten_inputs(inputs).values():
        if source is not None and not _has_source(source) and "bbox" not in source:
            source["frame"] = NOT_GIVEN
    return is_trial


def _has_source(source: dict[str, Any] | None) -> bool:
    return any((source or {}).get(key) for key in SOURCES)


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
