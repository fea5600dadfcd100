"""Estimators on disk: skops files, which open only if every type in them is on our list."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from wayfolk.errors import InputError, WayfolkError


@cache
def _trusted_types() -> frozenset[str]:
    lists = (Path(__file__).parent / "trusted").glob("*.txt")
    return frozenset(name for path in lists for name in path.read_text().split())


def _untrusted_types(path: Path) -> list[str]:
    import skops.io

    return sorted(set(skops.io.get_untrusted_types(file=path)) - _trusted_types())


def save_estimator(estimator: Any, path: Path) -> None:
    """Write an estimator, and make sure that it can be opened again."""
    import skops.io

    skops.io.dump(estimator, path)
    if untrusted := _untrusted_types(path):
        raise WayfolkError(f"These types are not in storage/trusted: {', '.join(untrusted)}.")


@lru_cache(maxsize=4)
def load_estimator(path: Path, checksum: int) -> Any:
    """Open an estimator. Calls with the same checksum share one object, which they must not fit."""
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    try:
        return skops.io.load(path, trusted=list(_trusted_types()))
    except UntrustedTypesFoundException:
        raise InputError(
            f"{path} holds types that no Wayfolk model has, so it was not opened: "
            f"{', '.join(_untrusted_types(path))}. Train the model again."
        ) from None
