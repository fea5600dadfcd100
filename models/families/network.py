"""The network that tie classifiers take, and what its shape says about each tie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wayfolk.models.compiling import compiled

MAX_TRIANGLES = 32
EXTRAS = ("degree_least", "degree_most", "neighbour_overlap")
UNKNOWN = -1


class Adjacency(NamedTuple):
    """Person `p` reaches `neighbour[start[p]:start[p + 1]]` by the same slice of `tie`."""

    start: np.ndarray
    neighbour: np.ndarray
    tie: np.ndarray


class Triangles(NamedTuple):
    """Rows `start[t]:start[t + 1]` of `sides` hold the two other ties of each triangle on `t`."""

    start: np.ndarray
    sides: np.ndarray


def list_neighbours(ends: np.ndarray, people: int) -> Adjacency:
    """Index ties, given as rows of two person numbers, by person."""
    order = np.argsort(ends.ravel(), kind="stable")
    start = running_starts(np.bincount(ends.ravel(), minlength=people))
    return Adjacency(start, ends.ravel()[order ^ 1].astype(np.int32), (order // 2).astype(np.int32))


def running_starts(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def label_components(ends: np.ndarray, people: int) -> np.ndarray:
    """Number each person's connected component."""
    links = coo_array((np.ones(len(ends), dtype=bool), ends.T), shape=(people, people))
    return connected_components(links, directed=False)[1]


@compiled
def _mark(adjacency: Adjacency, person: int, tie_to: np.ndarray, on: bool) -> None:
    for slot in range(adjacency.start[person], adjacency.start[person + 1]):
        tie_to[adjacency.neighbour[slot]] = adjacency.tie[slot] if on else -1


@compiled
def _leads(degree: np.ndarray, person: int, other: int) -> bool:
    """A tie is handled from its busier end, so that it costs the other end's degree."""
    return degree[person] > degree[other] or (degree[person] == degree[other] and person < other)


@compiled
def count_common_neighbours(adjacency: Adjacency) -> tuple[np.ndarray, np.ndarray]:
    """Each tie's common neighbours, and the sum of their degrees."""
    start, neighbour, tie = adjacency
    degree = np.diff(start)
    common = np.zeros(len(tie) // 2, dtype=np.int64)
    degree_sum = np.zeros_like(common)
    tie_to = np.full(len(degree), -1, dtype=np.int32)
    for person in range(len(degree)):
        _mark(adjacency, person, tie_to, True)
        for slot in range(start[person], start[person + 1]):
            other = neighbour[slot]
            if _leads(degree, person, other):
                for third in neighbour[start[other] : start[other + 1]]:
                    if tie_to[third] >= 0:
                        common[tie[slot]] += 1
                        degree_sum[tie[slot]] += degree[third]
        _mark(adjacency, person, tie_to, False)
    return common, degree_sum


@compiled
def _offer(sides: np.ndarray, kept: np.ndarray, one: int, two: int, strength: float) -> None:
    """Insert a triangle among those kept, strongest first, and drop the weakest."""
    place = len(sides) - 1
    while place > 0 and kept[place - 1] < strength:
        kept[place] = kept[place - 1]
        sides[place, 0], sides[place, 1] = sides[place - 1, 0], sides[place - 1, 1]
        place -= 1
    kept[place], sides[place, 0], sides[place, 1] = strength, one, two


@compiled
def _fill_triangles(adjacency: Adjacency, strength: np.ndarray, triangles: Triangles) -> None:
    start, neighbour, tie = adjacency
    degree = np.diff(start)
    tie_to = np.full(len(degree), -1, dtype=np.int32)
    strengths = np.empty(MAX_TRIANGLES)
    for person in range(len(degree)):
        _mark(adjacency, person, tie_to, True)
        for slot in range(start[person], start[person + 1]):
            other = neighbour[slot]
            sides = triangles.sides[triangles.start[tie[slot]] : triangles.start[tie[slot] + 1]]
            if len(sides) == 0 or not _leads(degree, person, other):
                continue
            strengths[:] = -np.inf
            for far in range(start[other], start[other + 1]):
                one, two = tie_to[neighbour[far]], tie[far]
                if one >= 0 and strength[one] + strength[two] > strengths[len(sides) - 1]:
                    _offer(sides, strengths, one, two, strength[one] + strength[two])
        _mark(adjacency, person, tie_to, False)


def list_triangles(adjacency: Adjacency, common: np.ndarray, strength: np.ndarray) -> Triangles:
    """List each tie's triangles: past `MAX_TRIANGLES`, those whose other sides are strongest."""
    start = running_starts(np.minimum(common, MAX_TRIANGLES))
    triangles = Triangles(start, np.empty((start[-1], 2), dtype=np.int32))
    _fill_triangles(adjacency, strength.astype(np.float64), triangles)
    return triangles


@compiled
def _search(
    adjacency: Adjacency, limit: int, queue: np.ndarray, depth: np.ndarray, paths: np.ndarray
) -> int:
    """Count shortest paths from `queue[0]`, breadth first. Return how many people they reach."""
    depth[queue[0]], paths[queue[0]] = 0, 1.0
    done, reached = 0, 1
    while done < reached and depth[queue[done]] < limit:
        person = queue[done]
        done += 1
        for other in adjacency.neighbour[adjacency.start[person] : adjacency.start[person + 1]]:
            if depth[other] < 0:
                depth[other], paths[other], queue[reached] = depth[person] + 1, 0.0, other
                reached += 1
            if depth[other] == depth[person] + 1:
                paths[other] += paths[person]
    return reached


@compiled
def measure_betweenness(adjacency: Adjacency, path_limit: int) -> np.ndarray:
    """Brandes' edge betweenness, over pairs of people at most `path_limit` ties apart.

    igraph gives the same numbers, in over four times as long on a million ties.
    """
    start, neighbour, tie = adjacency
    people = len(start) - 1
    betweenness = np.zeros(len(tie) // 2)
    queue, depth = np.empty(people, dtype=np.int32), np.full(people, -1, dtype=np.int32)
    paths, onward = np.zeros(people), np.zeros(people)
    for source in range(people):
        queue[0] = source
        reached = queue[: _search(adjacency, path_limit, queue, depth, paths)]
        for person in reached[::-1]:
            onward[person] = 0.0
            if depth[person] == depth[reached[-1]]:
                continue
            for slot in range(start[person], start[person + 1]):
                other = neighbour[slot]
                if depth[other] == depth[person] + 1:
                    share = paths[person] / paths[other] * (1 + onward[other])
                    betweenness[tie[slot]] += share / 2
                    onward[person] += share
        for person in reached:
            depth[person] = -1
    return betweenness


def describe_structure(
    ends: np.ndarray, adjacency: Adjacency, path_limit: int
) -> dict[str, np.ndarray]:
    """The network features of every tie, by name."""
    common, degree_sum = count_common_neighbours(adjacency)
    degrees = np.diff(adjacency.start)[ends]
    return {
        "common_neighbours": common,
        "common_neighbour_degree": degree_sum / np.maximum(common, 1),
        "betweenness": measure_betweenness(adjacency, path_limit),
        "degree_least": degrees.min(axis=1),
        "degree_most": degrees.max(axis=1),
        "neighbour_overlap": common / np.maximum(degrees.sum(axis=1) - 2 - common, 1),
    }


def count_parties(ends: np.ndarray, people: int) -> np.ndarray:
    """How many separate parties each person travels with. Exact where parties do not overlap."""
    common, _ = count_common_neighbours(list_neighbours(ends, people))
    return np.bincount(ends.ravel(), np.repeat(1 / (1 + common), 2), minlength=people)


@dataclass(frozen=True)
class TieNetwork:
    """People are numbers below `people`. Each tie is a row of `ends` and of `features`."""

    people: int
    ends: np.ndarray
    names: list[str]
    features: np.ndarray
    triangles: Triangles
    extras: tuple[str, ...] = ()  # the features that the paper does not have

    @classmethod
    def of(cls, ends: np.ndarray, features: dict[str, np.ndarray]) -> "TieNetwork":
        """The network of these ties. In crowds, a "rule_score" says which triangles are kept."""
        people, strength = int(ends.max()) + 1, features.get("rule_score", np.zeros(len(ends)))
        adjacency = list_neighbours(ends, people)
        triangles = list_triangles(adjacency, count_common_neighbours(adjacency)[0], strength)
        matrix = np.stack(list(features.values()), axis=1, dtype=np.float32)
        return cls(people, ends, list(features), matrix, triangles)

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
