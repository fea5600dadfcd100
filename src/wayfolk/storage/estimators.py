"""Estimators on disk: skops files, which open only if every type in them is on our list."""

import sys
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from wayfolk.errors import InputError, WayfolkError


@cache
def import_skops() -> Any:
    """Import skops without torch, which its walk through scikit-learn would load: 1 s, 200 MB."""
    name = "sklearn.externals.array_api_compat.torch"
    stand_in = ModuleType(name)
    sys.modules.setdefault(name, stand_in)
    try:
        return import_module("skops.io")
    finally:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]


@cache
def _trusted_types() -> frozenset[str]:
    lists = (Path(__file__).parent / "trusted").glob("*.txt")
    return frozenset(name for path in lists for name in path.read_text().split())


def _untrusted_types(path: Path) -> list[str]:
    return sorted(set(import_skops().get_untrusted_types(file=path)) - _trusted_types())


def save_estimator(estimator: Any, path: Path) -> None:
    """Write an estimator, and make sure that it can be opened again."""
    import_skops().dump(estimator, path)
    if untrusted := _untrusted_types(path):
        raise WayfolkError(f"These types are not in storage/trusted: {', '.join(untrusted)}.")


@lru_cache(maxsize=4)
def load_estimator(path: Path, checksum: int) -> Any:
    """Open an estimator. Calls with the same checksum share one object, which they must not fit."""
    skops = import_skops()
    try:
        return skops.load(path, trusted=list(_trusted_types()))
    except skops.exceptions.UntrustedTypesFoundException:
        raise InputError(
            f"{path} holds types that no Wayfolk model has, so it was not opened: "
            f"{', '.join(_untrusted_types(path))}. Train the model again."
        ) from None
