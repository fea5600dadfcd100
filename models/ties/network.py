"""The network that tie classifiers take in place of a feature matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wayfolk.models.ties.structure import Triangles, running_starts

UNKNOWN = -1


@dataclass(frozen=True)
class TieNetwork:
    """People are numbers below `people`. Each tie is a row of `ends` and of `features`."""

    people: int
    ends: np.ndarray
    names: list[str]
    features: np.ndarray
    triangles: Triangles
    extras: tuple[str, ...] = ()  # the features that the paper does not have

    def __len__(self) -> int:
        return len(self.ends)

    def column(self, name: str) -> np.ndarray:
        return self.features[:, self.names.index(name)]

    def columns(self, names: Sequence[str], rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        return self.features[rows][:, [self.names.index(name) for name in names]]

    def among(self, kept: np.ndarray) -> tuple["TieNetwork", np.ndarray]:
        """The network between the people marked in `kept`, and which ties it holds."""
        held = kept[self.ends].all(axis=1)
        if kept.all():
            return self, held
        owner = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.triangles.start))
        whole = held[owner] & held[self.triangles.sides[:, 0]]
        triangles = Triangles(
            running_starts(np.bincount(owner[whole], minlength=len(self))[held]),
            _renumber(held)[self.triangles.sides[whole]],
        )
        ends = _renumber(kept)[self.ends[held]]
        narrow = replace(self, people=int(kept.sum()), ends=ends, triangles=triangles)
        return replace(narrow, features=self.features[held]), held


def _renumber(kept: np.ndarray) -> np.ndarray:
    return np.cumsum(kept, dtype=np.int32) - 1


def hold_known(probability: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """Put the known labels in place of their ties' probabilities."""
    return probability if known is None else np.where(known == UNKNOWN, probability, known)
