"""Typed references to folders, and the cache that is nothing but such folders."""

import dataclasses
import hashlib
import inspect
import json
import logging
import os
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar, dataclass_transform, get_args, get_type_hints

import numpy as np
import polars as pl
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from wayfolk.errors import WayfolkError
from wayfolk.storage.estimators import load_estimator, save_estimator
from wayfolk.storage.interruption import stop_if_interrupted
from wayfolk.storage.workspace import (
    find_sandbox,
    is_in_memory,
    key_check,
    open_workspace,
    workspace,
)
from wayfolk.storage.writing import (
    CHECKSUMS,
    HASH,
    checksum,
    is_intact,
    move,
    read_json,
    scratch,
    seal,
    write_json,
)

SOURCES = "sources.json"  # the folders that a cached one was made from

Made = TypeVar("Made")
Folder = Path | dict[str, Any]  # where fields are written: on disk, or by name in memory


@dataclasses.dataclass(frozen=True)
class Named:
    """In `Annotated`, where a field is stored if not under its name, such as `people/labels`."""

    path: str


@dataclass_transform(kw_only_default=True)
class Artifact:
    """Frames, arrays, estimators and values that JSON can hold, as the fields of a class.

    A task builds one in memory. What its caller gets is a small reference to the folder in which
    it was stored, whose fields are loaded each time that they are read.

    >>> from tempfile import TemporaryDirectory
    >>> class Bills(Artifact):
    ...     rows: pl.LazyFrame
    ...     currency: str = "EUR"
    >>> with TemporaryDirectory() as folder:
    ...     Bills(rows=pl.LazyFrame({"bill": [54.2]})).write(Path(folder))
    ...     bills = Bills.open(Path(folder))
    ...     bills.rows.collect().item(), bills.currency
    (54.2, 'EUR')
    """

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            setattr(cls, name, _Field(name, vars(cls).get(name, dataclasses.MISSING)))

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(**{"_folder": folder})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """As `open`, but each field is read once and stays in memory."""
        return cls(**{"_folder": folder, "_keeps": True})

    @classmethod
    def defer(cls, build: Callable[[Folder], None]) -> Self:
        """What `build` writes, in memory. It runs when the first field is read."""
        return cls(**{"_build": build, "_keeps": True})

    def read_held(self) -> dict[str, Any]:
        """What was written, if it is deferred. Should two threads build it, both get the first."""
        state = vars(self)
        if build := state.get("_build"):
            held: dict[str, Any] = {}
            build(held)
            state.setdefault("_held", held)
            state["_build"] = None  # which lets go of its arguments
        return state.get("_held", {})

    def recall(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What is derived from the fields. It is made once, if they too stay in memory."""
        if "_keeps" not in vars(self):
            return make()
        made = vars(self).setdefault("_made", {})
        return made[key] if key in made else made.setdefault(key, make())

    @property
    def is_on_disk(self) -> bool:
        return "_folder" in vars(self)

    @property
    def folder(self) -> Path:
        return vars(self)["_folder"]

    def fields(self, **changed: Any) -> dict[str, Any]:
        """The values, from which to make another artifact."""
        names = get_type_hints(type(self))
        return {name: getattr(self, name) for name in names if name not in changed} | changed

    def write(self, folder: Folder) -> None:
        """Write each field that was given, in the format that suits it."""
        kind: type = type(self)
        for name, value in vars(self).items():
            if value is None:
                continue
            if isinstance(folder, dict):
                folder[name] = value
            else:
                write_field(folder / _locate(kind, name), value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Artifact) and self._identify() == other._identify()

    def __hash__(self) -> int:
        return hash(self._identify())

    def _identify(self) -> Path | int:
        return vars(self).get("_folder", id(self))


AnyArtifact = TypeVar("AnyArtifact", bound=Artifact)


@dataclasses.dataclass(frozen=True)
class _Field:
    name: str
    default: Any

    def __get__(self, artifact: Artifact | None, kind: type) -> Any:
        value = None if artifact is None else self._read(artifact, kind)
        if value is None and self.default is dataclasses.MISSING:
            raise AttributeError(f"{kind.__name__} has no {self.name}")
        if isinstance(value, pl.DataFrame | pl.LazyFrame):
            hint = _read_hints(kind)[self.name]
            is_eager = pl.DataFrame in (hint, *get_args(hint))
            if isinstance(value, pl.LazyFrame) and (is_eager or "_keeps" in vars(artifact)):
                value = value.collect()  # a query may give its rows in another order next time
            value = value if is_eager else value.lazy()
        value = self.default if value is None else value
        if artifact is not None and "_keeps" in vars(artifact):
            return vars(artifact).setdefault(self.name, value)
        return value

    def _read(self, artifact: Artifact, kind: type) -> Any:
        if not artifact.is_on_disk:
            return artifact.read_held().get(self.name)
        for suffix in (".json", ".parquet", ".npy", ".zip"):
            if (path := artifact.folder / (_locate(kind, self.name) + suffix)).exists():
                return _read_field(path, kind, self.name)
        return None


def write_field(stem: Path, value: Any) -> None:
    """Write a value under this path, with the suffix of its format."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        value.lazy().sink_parquet(f"{stem}.parquet", compression="lz4")
    elif isinstance(value, np.ndarray):
        np.save(f"{stem}.npy", value, allow_pickle=False)
    elif hasattr(value, "get_params"):
        save_estimator(value, Path(f"{stem}.zip"))
    else:
        write_json(Path(f"{stem}.json"), value)


def store(
    kind: type[AnyArtifact], name: str, key: list[Any], build: Callable[[Path], None]
) -> AnyArtifact:
    """What `build` writes, under a `name` such as `derived/split`.

    It is built once for a `key`, which is the task's version and then all that the result rests on.
    """
    sources: set[Path] = set()
    folder = _name_folder(name, key, sources)
    if _is_usable(folder):
        return kind.open(folder)
    with scratch(folder.parent) as partial:
        write_json(partial / SOURCES, sorted(os.path.relpath(one, workspace()) for one in sources))
        build(partial)
        stop_if_interrupted()
        if not (partial / SOURCES).exists():
            raise WayfolkError(f"{partial} was deleted while it was written. Run again.")
        seal(partial)
        try:
            move(partial, folder)
        except OSError:
            if not folder.exists():  # otherwise another run stored the same thing first
                raise
    return kind.open(folder)


def store_fields(
    kind: type[AnyArtifact], name: str, key: list[Any], build: Callable[[Folder], None]
) -> AnyArtifact:
    """As `store`, for a `build` that needs no files of its own, and so can work in memory."""
    if not is_in_memory():
        return store(kind, name, key, build)
    (artifact := kind.defer(build)).read_held()
    return artifact


def find_stored(kind: type[AnyArtifact], name: str, key: list[Any]) -> AnyArtifact | None:
    """What `store_fields` would give without building it."""
    if is_in_memory():
        return None
    return kind.open(folder) if _is_usable(folder := _name_folder(name, key)) else None


def _name_folder(name: str, key: list[Any], sources: set[Path] | None = None) -> Path:
    if sandbox := find_sandbox():
        sandbox.mkdir(mode=0o700, exist_ok=True)
    return (sandbox or open_workspace()) / f"{name}-{digest([key, key_check()], sources)}"


def _is_usable(folder: Path) -> bool:
    if not folder.exists():
        return False
    if is_intact(folder):
        os.utime(folder)
        return True
    logging.getLogger("wayfolk").warning("%s is damaged; making it again.", folder)
    with scratch(folder.parent) as damaged:
        move(folder, damaged)
    return False


def list_stored(area: str) -> list[Path]:
    """The folders that `store` made in `tables` or `derived`. All else there is the user's."""
    return [
        folder
        for folder in sorted(workspace().glob(f"{area}/*-{HASH}"))
        if (folder / SOURCES).exists() or (folder / CHECKSUMS).exists()
    ]


def digest(value: Any, sources: set[Path] | None = None) -> str:
    """A hash of settings and references. A dataclass field with `compare=False` is no part.

    The folders that `value` refers to are added to `sources`.
    """

    def identify(item: Any) -> Any:
        if isinstance(item, Artifact) and item.is_on_disk and sources is not None:
            sources.add(item.folder)
        return _identity(item)

    text = json.dumps(value, default=identify, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _identity(value: Any) -> Any:
    if isinstance(value, pl.DataFrame | pl.LazyFrame | pl.Series | np.ndarray):
        raise WayfolkError("Tasks pass references to stored tables, never frames or arrays.")
    if isinstance(value, Artifact) and not value.is_on_disk:
        return id(value)
    if isinstance(value, Artifact):
        # A cached folder is named after what is in it. A model version's name may come again.
        record = value.folder / "version.json"
        return [value.folder.name, record.exists() and checksum(record)]
    if inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "get_params"):
        return [type(value).__name__, value.get_params(deep=False)]
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    return sorted(value) if isinstance(value, set | frozenset) else to_jsonable_python(value)


def _read_field(path: Path, kind: type, name: str) -> Any:
    if path.suffix == ".parquet":
        return pl.scan_parquet(path, glob=False)
    if path.suffix == ".npy":
        return np.load(path, allow_pickle=False)
    if path.suffix == ".zip":
        return load_estimator(path, checksum(path))
    return _adapt(kind, name).validate_python(read_json(path))


@cache
def _read_hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


@cache
def _adapt(kind: type, name: str) -> TypeAdapter:
    return TypeAdapter(_read_hints(kind)[name])


@cache
def _locate(kind: type, name: str) -> str:
    marks = getattr(get_type_hints(kind, include_extras=True)[name], "__metadata__", ())
    return next((mark.path for mark in marks if isinstance(mark, Named)), name)
