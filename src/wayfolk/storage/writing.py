"""Writing so that a reader sees all of a file or folder, or none of it."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

HASH = "[0-9a-f]" * 32  # as a glob
PARTIAL = f".partial-{HASH}"  # the names that `scratch` gives


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An unused name in `folder`. Whatever still has that name afterwards is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".partial-{uuid.uuid4().hex}"
    try:
        yield path
    finally:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Write to the name that this yields; it becomes `path` if the block succeeds."""
    with scratch(path.parent) as partial:
        if private:
            partial.touch(mode=0o600)
        yield partial
        partial.replace(path)


def create_once(path: Path, text: str) -> bool:
    """Write a file for its owner alone, unless another process was first. Say whether we were."""
    with scratch(path.parent) as partial:
        partial.touch(mode=0o600)
        partial.write_text(text)
        try:
            os.link(partial, path)
        except FileExistsError:
            return False
    return True


def write_json(path: Path, value: Any) -> None:
    """Write standard JSON: NumPy values become plain ones, and NaN becomes null."""
    plain = to_jsonable_python(value, fallback=lambda array: array.tolist())
    with replacing(path) as partial:
        partial.write_text(json.dumps(_finite(plain), indent=1, ensure_ascii=False), "utf-8")


def read_json(path: Path) -> Any:
    """Read what `write_json` wrote."""
    return json.loads(path.read_bytes())


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
