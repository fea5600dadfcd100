"""A folder of named parts, and the cache that is nothing but such folders."""

import dataclasses
import hashlib
import inspect
import json
import logging
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from wayfolk.errors import WayfolkError
from wayfolk.storage.checksums import CHECKSUMS, checksum, is_intact, seal
from wayfolk.storage.estimators import load_estimator, save_estimator
from wayfolk.storage.interruption import stop_if_interrupted
from wayfolk.storage.key import key_check
from wayfolk.storage.workspace import open_workspace, workspace
from wayfolk.storage.writing import HASH, read_json, scratch, write_json

Parts = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Stored:
    """A small reference to a folder of frames, arrays, estimators and JSON values."""

    folder: Path

    def has(self, name: str) -> bool:
        return any((self.folder / f"{name}{suffix}").exists() for suffix in _SUFFIXES)

    def scan(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.folder / f"{name}.parquet", glob=False)

    def frame(self, name: str) -> pl.DataFrame:
        return self.scan(name).collect()

    def array(self, name: str) -> np.ndarray:
        return np.load(self.folder / f"{name}.npy", allow_pickle=False)

    def estimator(self, name: str) -> Any:
        path = self.folder / f"{name}.zip"
        path = path if path.exists() else self.folder / f"{name}.skops"  # format 1
        return load_estimator(path, checksum(path))

    def value(self, name: str) -> Any:
        return read_json(self.folder / f"{name}.json")

    def is_intact(self) -> bool:
        """Whether every file is as it was when the folder was sealed."""
        return is_intact(self.folder)


_SUFFIXES = (".parquet", ".npy", ".zip", ".skops", ".json")


def scan_all(shards: Iterable[Stored], name: str) -> pl.LazyFrame:
    """The frame of this name from each shard, one after another."""
    return pl.concat([shard.scan(name) for shard in shards])


def add_counts(shards: Iterable[Stored]) -> dict[str, int]:
    """The sum of each shard's `counts`."""
    return pl.DataFrame([shard.value("counts") for shard in shards]).sum().row(0, named=True)


def write_parts(folder: Path, parts: Parts) -> None:
    """Write each part in the format that suits its type. A name may start with a subfolder."""
    for name, part in parts.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(part, pl.DataFrame):
            part.write_parquet(f"{path}.parquet", compression="lz4")
        elif isinstance(part, pl.LazyFrame):
            part.sink_parquet(f"{path}.parquet", compression="lz4")
        elif isinstance(part, np.ndarray):
            np.save(f"{path}.npy", part, allow_pickle=False)
        elif hasattr(part, "get_params"):
            save_estimator(part, Path(f"{path}.zip"))
        else:
            write_json(Path(f"{path}.json"), part)


def store(area: str, name: str, inputs: Any, build: Callable[[Path], None]) -> Stored:
    """The folder that `build` makes from `inputs`. It is built only if it does not exist."""
    sources: set[Path] = set()
    identity = digest([inputs, key_check(), code_version()], sources)
    stored = Stored(open_workspace() / area / f"{name}-{identity}")
    if stored.folder.exists():
        if stored.is_intact():
            os.utime(stored.folder)
            return stored
        logging.getLogger("wayfolk").warning("%s is damaged; making it again.", stored.folder)
        with scratch(stored.folder.parent) as damaged:
            stored.folder.rename(damaged)
    with scratch(stored.folder.parent) as partial:
        partial.mkdir()
        made_from = sorted(os.path.relpath(source, workspace()) for source in sources)
        write_json(partial / "sources.json", made_from)
        build(partial)
        stop_if_interrupted()
        if not (partial / "sources.json").exists():
            raise WayfolkError(f"{partial} was deleted while it was written. Run again.")
        seal(partial)
        try:
            partial.rename(stored.folder)
        except OSError:
            if not stored.folder.exists():  # otherwise another run stored the same thing first
                raise
    return stored


def list_stored(area: str) -> list[Path]:
    """The folders that `store` made in `tables` or `derived`. All else there is the user's."""
    return [
        folder
        for folder in sorted(workspace().glob(f"{area}/*-{HASH}"))
        if (folder / "sources.json").exists() or (folder / CHECKSUMS).exists()
    ]


def digest(value: Any, sources: set[Path] | None = None) -> str:
    """A hash of settings and references. A dataclass field with `compare=False` is no part.

    The folders that `value` refers to are added to `sources`.
    """

    def identify(item: Any) -> Any:
        if isinstance(item, Stored) and sources is not None:
            sources.add(item.folder)
        return _identity(item)

    text = json.dumps(value, default=identify, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def code_version() -> str:
    """A hash of the code that makes tables, so that no other release's tables are taken."""
    package = Path(__file__).parents[1]
    code = hashlib.sha256()
    for folder, _, names in sorted(os.walk(package, followlinks=True)):
        for name in sorted(names):
            if name.endswith((".py", ".csv")):
                code.update(Path(folder, name).read_bytes())
    return code.hexdigest()


def _identity(value: Any) -> Any:
    if isinstance(value, pl.DataFrame | pl.LazyFrame | pl.Series | np.ndarray):
        raise WayfolkError("Tasks pass references to stored tables, never frames or arrays.")
    if inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    return sorted(value) if isinstance(value, set | frozenset) else to_jsonable_python(value)
