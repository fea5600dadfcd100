"""The known classes of several targets, and the joint class that they make together."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from wayfolk.models.folds import assign_folds

UNLABELLED = -1
HIDDEN = -2  # held out: neither the label nor the person may be learnt from
MAX_JOINT_CLASSES = 50
SCALING_PASSES = 8

Prediction = dict[str, np.ndarray]  # for each target, a probability per person and class


@dataclass(frozen=True)
class Labels:
    """For each target, its classes and every person's position among them, or `UNLABELLED`."""

    codes: dict[str, np.ndarray]
    classes: dict[str, list[Any]]
    ordered: frozenset[str] = frozenset()
    wants_joint: bool = False

    @classmethod
    def of(cls, y: Any, wants_joint: bool = False) -> "Labels":
        """Take labels as they are, or an array with a column a target and -1 for no label."""
        if isinstance(y, Labels):
            return y
        codes, classes = {}, {}
        for position, column in enumerate(np.asarray(y).reshape(len(y), -1).T):
            known, name = column != UNLABELLED, f"y{position}"
            codes[name] = np.full(len(column), UNLABELLED)
            values, codes[name][known] = np.unique(column[known], return_inverse=True)
            classes[name] = values.tolist()
        return cls(codes, classes, wants_joint=wants_joint)

    def __len__(self) -> int:
        return len(next(iter(self.codes.values())))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, codes={name: codes[rows] for name, codes in self.codes.items()})

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(classes) for name, classes in self.classes.items()}

    @property
    def is_labelled(self) -> np.ndarray:
        """Who has a label for at least one target."""
        return np.max(list(self.codes.values()), axis=0) >= 0

    @property
    def joint_name(self) -> str | None:
        """The joint class's name, or None where the targets are modelled apart."""
        is_small = len(self.codes) > 1 and prod(self.sizes.values()) <= MAX_JOINT_CLASSES
        return "_".join(self.codes) if self.wants_joint and is_small else None

    def known(self, target: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are labelled for `target`, and their codes."""
        rows = np.flatnonzero(self.codes[target] >= 0)
        return rows, self.codes[target][rows]

    def prior(self, target: str) -> np.ndarray:
        """The classes' shares, with one person added to each so that none is impossible."""
        counts = np.bincount(self.known(target)[1], minlength=self.sizes[target]) + 1
        return counts / counts.sum()

    def only(self, target: str) -> Self:
        """The labels of one target."""
        codes, classes = {target: self.codes[target]}, {target: self.classes[target]}
        return replace(self, codes=codes, classes=classes)

    def without(self, rows: np.ndarray, code: int = UNLABELLED) -> Self:
        """The same people, with the labels of `rows` taken away."""
        labels = replace(self, codes={name: codes.copy() for name, codes in self.codes.items()})
        for codes in labels.codes.values():
            codes[rows] = code
        return labels

    def with_joint(self) -> Self:
        """Add the joint class as one more target, known where all the others are."""
        if not (name := self.joint_name):
            return self
        columns = np.array(list(self.codes.values()))
        joint = np.ravel_multi_index(tuple(columns), tuple(self.sizes.values()), mode="clip")
        classes = ["|".join(map(str, parts)) for parts in product(*self.classes.values())]
        return replace(
            self,
            codes={**self.codes, name: np.where(columns.min(axis=0) >= 0, joint, UNLABELLED)},
            classes={**self.classes, name: classes},
            wants_joint=False,
        )

    def split(self, count: int, seed: int, groups: np.ndarray | None = None) -> list[np.ndarray]:
        """Deal the labelled rows into folds that keep the classes' proportions and groups whole."""
        rows = np.flatnonzero(self.is_labelled)
        columns = np.column_stack(list(self[rows].codes.values()))
        classes = np.unique(columns, axis=0, return_inverse=True)[1]
        folds = assign_folds(classes, count, seed, None if groups is None else groups[rows])
        return [rows[folds == fold] for fold in np.unique(folds)]


def widen(probabilities: np.ndarray, seen: np.ndarray, size: int, rows: int) -> np.ndarray:
    """Give the classes that none of `rows` training rows had the share of half a row each."""
    wide = np.full((len(probabilities), size), 0.5 / max(rows, 1))
    wide[:, seen] = probabilities
    return wide / wide.sum(axis=1, keepdims=True)


def split_joint(joint: np.ndarray, sizes: dict[str, int]) -> Prediction:
    """Each target's probabilities, as the margins of the joint ones."""
    table = joint.reshape(len(joint), *sizes.values())
    return {
        name: np.einsum(table, range(table.ndim), [0, axis]) for axis, name in enumerate(sizes, 1)
    }


def couple(margins: list[np.ndarray], association: np.ndarray) -> np.ndarray:
    """For each person, the joint table with their margins and the odds ratios of `association`.

    This is iterative proportional fitting. With an association of all ones it is the product.
    """
    table = np.repeat(association[..., None], len(margins[0]), axis=-1)
    axes = range(association.ndim)
    for _ in range(SCALING_PASSES):
        for axis, margin in enumerate(margins):
            others = tuple(other for other in axes if other != axis)
            wanted = np.expand_dims(margin.T.clip(1e-12), others)
            table *= wanted / table.sum(axis=others, keepdims=True)
    return table.reshape(association.size, -1).T


def fit_association(margins: list[np.ndarray], joint_codes: np.ndarray) -> np.ndarray:
    """How much more often classes occur together than the people's `margins` would have them."""
    association = np.ones([margin.shape[1] for margin in margins])
    observed = np.bincount(joint_codes, minlength=association.size)
    # Ten people a cell pull towards independence, so that noise is not taken for association.
    for _ in range(3 if len(joint_codes) else 0):
        expected = couple(margins, association).sum(axis=0) + 10 * association.ravel()
        association *= ((observed + 10) / expected).reshape(association.shape)
    return association
