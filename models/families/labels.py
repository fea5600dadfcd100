"""What is known about a network: how to split it, and how far predictions agree with it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wayfolk.models.families.network import UNKNOWN, label_components
from wayfolk.models.folds import assign_folds

LARGEST_GROUP_SHARE = 0.1
# Of the people who are labelled with someone: in wholly known families, and in more than a pair.
LEAST_WHOLE_SHARE, LEAST_BEYOND_PAIRS = 0.9, 0.25

Ratio = np.ndarray  # a measure's numerator and denominator for each group, so it can be resampled


@dataclass(frozen=True)
class Labels:
    """The label of each tie in `ends` and each person's true family, or -1.

    `listed` says that families were given whole, so any two known people are a labelled pair.
    """

    ends: np.ndarray
    ties: np.ndarray
    families: np.ndarray
    listed: bool
    copies: np.ndarray | None = None  # equal for people whose groups copy each other; else -1

    @classmethod
    def from_families(cls, ends: np.ndarray, families: np.ndarray) -> "Labels":
        one, two = families[ends].T
        ties = np.where((one == UNKNOWN) | (two == UNKNOWN), UNKNOWN, one == two)
        return cls(ends, ties.astype(np.int8), families, listed=True)

    @classmethod
    def from_ties(cls, ends: np.ndarray, people: int, ties: np.ndarray) -> "Labels":
        """A family is known where every tie of every member is labelled."""
        families = label_components(ends[ties == 1], people)
        unsure = np.isin(families, families[ends[ties == UNKNOWN]])
        unsure |= np.bincount(ends.ravel(), minlength=people) == 0
        return cls(ends, ties.astype(np.int8), np.where(unsure, UNKNOWN, families), listed=False)

    @cached_property
    def known(self) -> np.ndarray:
        return self.ties != UNKNOWN

    def known_people(self) -> np.ndarray:
        known = self.families != UNKNOWN
        known[self.ends[self.known]] = True
        return known

    def without(self, people: np.ndarray, ties: np.ndarray) -> "Labels":
        """Forget the families of the marked people, and the labels of the marked ties."""
        families = np.where(people, UNKNOWN, self.families)
        return replace(self, ties=np.where(ties, UNKNOWN, self.ties), families=families)

    def sample(self, most_ties: int, seed: int) -> "Labels":
        """Forget whole groups at random, until at most `most_ties` ties are labelled."""
        if self.known.sum() <= most_ties:
            return self
        turn = np.random.default_rng(seed).permutation(self.groups.max() + 1)[self.groups]
        is_late = turn >= np.sort(turn[self.ends[self.known]].max(axis=1))[most_ties]
        return self.without(is_late, is_late[self.ends].any(axis=1))

    @cached_property
    def groups(self) -> np.ndarray:
        """Number the groups that no fold divides: people joined by a family or a labelled tie.

        A group too large for even folds, such as a tour, is divided into its families.
        """
        people, joined = len(self.families), self._join(self.known)
        sizes = np.bincount(joined[self.ends[self.known, 0]], minlength=people)
        large = sizes[joined] > LARGEST_GROUP_SHARE * self.known.sum()
        groups = np.where(large, people + self._join(self.ties == 1), joined)
        if self.copies is not None:
            groups = label_components(groups[_link_equals(self.copies)], 2 * people)[groups]
        return np.unique(groups, return_inverse=True)[1]

    @cached_property
    def has_whole_families(self) -> bool:
        """Whether the labels can tell how many families are found whole.

        Scattered labels close only the smallest families, and a lone pair is no test of grouping.
        """
        joined = self._join(self.known)
        sizes = np.bincount(joined)[joined]
        is_closed, is_beyond_pair = self.families[sizes > 1] != UNKNOWN, sizes[sizes > 1] > 2
        return is_closed.mean() >= LEAST_WHOLE_SHARE and is_beyond_pair.mean() >= LEAST_BEYOND_PAIRS

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Give each person a fold, with ties of both kinds spread evenly."""
        groups = self.groups
        family, other = (np.isin(groups, groups[self.ends[self.ties == y]]) for y in (1, 0))
        strata = np.select([family & other, family, other], [3, 2, 1])
        return assign_folds(strata, count, seed, groups)

    def count_ties(self, predicted: np.ndarray) -> dict[str, Ratio]:
        """Measures over the labelled ties, each counted at its first end."""
        truth, said = self.ties[self.known] == 1, predicted[self.known]
        hits, true, flagged, right, ties = self._sum_by_group(
            self.ends[self.known, 0], truth & said, truth, said, truth == said, np.ones(len(said))
        ).T
        return {
            "F1": np.column_stack([2 * hits, true + flagged]),
            "Precision": np.column_stack([hits, flagged]),
            "Recall": np.column_stack([hits, true]),
            "Accuracy": np.column_stack([right, ties]),
        }

    def count_families(self, found: np.ndarray) -> dict[str, Ratio]:
        """Pair F1 and, given whole families, B-cubed and those of two or more found exactly.

        Where families were listed, only listed people count. Where ties were labelled, the pairs
        are those ties.
        """
        known = self.families != UNKNOWN
        true_size = _size_of(self.families[known])
        found_size = _size_of(found[known]) if self.listed else _size_of(found)[known]
        shared = _size_of(self.families[known].astype(np.int64) * len(found) + found[known])
        weight = np.full(len(shared), 1.0 if self.has_whole_families else 0.0)
        family_share = np.where(true_size > 1, weight / true_size, 0)
        exact = np.where(2 * shared == true_size + found_size, family_share, 0)
        return {
            "Pair F1": self._sum_by_group(known, 2 * (shared - 1), true_size + found_size - 2)
            if self.listed
            else self.count_ties(np.equal(*found[self.ends.T]))["F1"],
            "B-cubed precision": self._sum_by_group(known, weight * shared / found_size, weight),
            "B-cubed recall": self._sum_by_group(known, weight * shared / true_size, weight),
            "Exact matches": self._sum_by_group(known, exact, family_share),
        }

    def _join(self, ties: np.ndarray) -> np.ndarray:
        """Number the sets of people who are joined by a family or by the marked ties."""
        links = np.vstack([self.ends[ties], _link_equals(self.families)])
        return label_components(links, len(self.families))

    def _sum_by_group(self, people: np.ndarray, *counts: np.ndarray) -> np.ndarray:
        groups, size = self.groups[people], self.groups.max() + 1
        return np.column_stack([np.bincount(groups, values, size) for values in counts])


def measure(counts: Ratio) -> float:
    above, below = counts.sum(axis=0)
    return float(above / below) if below else 0.0


def linearize(counts: Ratio) -> np.ndarray:
    """A score for each row, with the ratio's mean and standard error (the delta method)."""
    ratio, below = measure(counts), max(counts[:, 1].sum(), 1)
    return ratio + (counts[:, 0] - ratio * counts[:, 1]) * len(counts) / below


def _link_equals(numbers: np.ndarray) -> np.ndarray:
    """Pair each person whose number is known with the first who has it."""
    people = np.flatnonzero(numbers != UNKNOWN)
    _, first, which = np.unique(numbers[people], return_index=True, return_inverse=True)
    return np.column_stack([people, people[first][which]])


def _size_of(groups: np.ndarray) -> np.ndarray:
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[group]
