"""What is known about a network, and how to split it with whole families kept apart."""

from dataclasses import dataclass

import numpy as np

from wayfolk.models.families.network import UNKNOWN, TieNetwork, label_components
from wayfolk.models.folds import assign_folds

LARGEST_GROUP_SHARE = 0.1


@dataclass(frozen=True)
class Labels:
    """Each tie's label and each person's true family, or -1.

    `listed` says that families were given whole, so any two known people are a labelled pair.
    """

    ties: np.ndarray
    families: np.ndarray
    listed: bool

    @classmethod
    def from_families(cls, ends: np.ndarray, families: np.ndarray) -> "Labels":
        one, two = families[ends].T
        ties = np.where((one == UNKNOWN) | (two == UNKNOWN), UNKNOWN, one == two)
        return cls(ties.astype(np.int8), families, listed=True)

    @classmethod
    def from_ties(cls, ends: np.ndarray, people: int, ties: np.ndarray) -> "Labels":
        """A family is known where every tie of every member is labelled."""
        families = label_components(ends[ties == 1], people)
        unsure = np.isin(families, families[ends[ties == UNKNOWN]])
        unsure |= np.bincount(ends.ravel(), minlength=people) == 0
        return cls(ties.astype(np.int8), np.where(unsure, UNKNOWN, families), listed=False)

    def known_people(self, ends: np.ndarray) -> np.ndarray:
        known = self.families != UNKNOWN
        known[ends[self.ties != UNKNOWN]] = True
        return known

    def without(self, ends: np.ndarray, hidden: np.ndarray) -> "Labels":
        """Forget all that is known about the people marked in `hidden`."""
        ties = np.where(hidden[ends].any(axis=1), UNKNOWN, self.ties)
        return Labels(ties, np.where(hidden, UNKNOWN, self.families), self.listed)

    def sample(self, ends: np.ndarray, most_ties: int, seed: int) -> "Labels":
        """Forget whole groups at random, until at most `most_ties` ties are labelled."""
        if np.sum(self.ties != UNKNOWN) <= most_ties:
            return self
        groups = self.groups(ends)
        turn = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        complete_at = np.sort(turn[ends[self.ties != UNKNOWN]].max(axis=1))
        return self.without(ends, turn >= complete_at[most_ties])

    def groups(self, ends: np.ndarray) -> np.ndarray:
        """Number the groups that no fold divides: people joined by a family or a labelled tie.

        A group too large for even folds, such as a tour, is divided into its families.
        """
        people = len(self.families)
        members = np.flatnonzero(self.families != UNKNOWN)
        _, first, family = np.unique(self.families[members], return_index=True, return_inverse=True)
        kin = np.vstack([ends[self.ties == 1], np.column_stack([members, members[first][family]])])
        labelled = ends[self.ties != UNKNOWN]
        joined = label_components(np.vstack([kin, labelled]), people)
        sizes = np.bincount(joined[labelled[:, 0]], minlength=people)
        large = sizes[joined] > LARGEST_GROUP_SHARE * len(labelled)
        groups = np.where(large, people + label_components(kin, people), joined)
        return np.unique(groups, return_inverse=True)[1]

    def folds(self, ends: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Give each person a fold, with ties of both kinds spread evenly."""
        groups = self.groups(ends)
        has_family, has_other = (np.isin(groups, groups[ends[self.ties == y]]) for y in (1, 0))
        strata = np.select([has_family & has_other, has_family, has_other], [3, 2, 1])
        return assign_folds(strata, count, seed, groups)


def narrow_to_labels(network: TieNetwork, labels: Labels) -> tuple[TieNetwork, Labels, np.ndarray]:
    """Keep the known people and their neighbours. Also return which ties that leaves."""
    kept = labels.known_people(network.ends)
    kept[network.ends[kept[network.ends].any(axis=1)]] = True
    narrow, held = network.among(kept)
    return narrow, Labels(labels.ties[held], labels.families[kept], labels.listed), held
