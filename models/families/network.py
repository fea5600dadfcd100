"""The network that tie classifiers take, and what its shape says about each tie."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wayfolk.models.compiling import compiled

MAX_TRIANGLES = 32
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


def list_neighbours(ends: np.ndarray) -> Adjacency:
    """Index ties, given as rows of two person numbers, by person."""
    order = np.argsort(ends.ravel(), kind="stable")
    start = running_starts(np.bincount(ends.ravel()))
    return Adjacency(start, ends.ravel()[order ^ 1].astype(np.int32), (order // 2).astype(np.int32))


def running_starts(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def label_components(ends: np.ndarray, people: int) -> np.ndarray:
    """Number each person's connected component."""
    links = coo_array((np.ones(len(ends), dtype=bool), ends.T), shape=(people, people))
    return connected_components(links, directed=False)[1]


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
def _walk_triangles(
    adjacency: Adjacency, strength: np.ndarray, triangles: Triangles
) -> tuple[np.ndarray, np.ndarray]:
    """Count each tie's triangles, and put the strongest into what room `triangles` has for it."""
    start, neighbour, tie = adjacency
    degree, kept = np.diff(start), np.empty(MAX_TRIANGLES)
    common, degree_sum = np.zeros((2, len(strength)), dtype=np.int64)
    tie_to = np.full(len(degree), -1, dtype=np.int32)
    for person in range(len(degree)):
        own = slice(start[person], start[person + 1])
        tie_to[neighbour[own]] = tie[own]
        for slot in range(start[person], start[person + 1]):
            other, base = neighbour[slot], tie[slot]
            # A tie is handled from its busier end, so that it costs the other end's degree.
            if (degree[person], other) < (degree[other], person):
                continue
            sides = triangles.sides[triangles.start[base] : triangles.start[base + 1]]
            kept[:] = -np.inf
            for far in range(start[other], start[other + 1]):
                one, two = tie_to[neighbour[far]], tie[far]
                if one >= 0:
                    common[base] += 1
                    degree_sum[base] += degree[neighbour[far]]
                    if len(sides) and strength[one] + strength[two] > kept[len(sides) - 1]:
                        _offer(sides, kept, one, two, strength[one] + strength[two])
        tie_to[neighbour[own]] = -1
    return common, degree_sum


def count_common_neighbours(adjacency: Adjacency) -> tuple[np.ndarray, np.ndarray]:
    """Each tie's common neighbours, and the sum of their degrees."""
    nothing = np.zeros(len(adjacency.tie) // 2, dtype=np.int64)
    return _walk_triangles(adjacency, nothing.astype(np.float64), _make_room(nothing))


def _make_room(counts: np.ndarray) -> Triangles:
    start = running_starts(np.minimum(counts, MAX_TRIANGLES))
    return Triangles(start, np.empty((start[-1], 2), dtype=np.int32))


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


def describe_structure(ends: np.ndarray, path_limit: int) -> dict[str, np.ndarray]:
    """The network features of every tie, by name."""
    adjacency = list_neighbours(ends)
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
    common, _ = count_common_neighbours(list_neighbours(ends))
    return np.bincount(ends.ravel(), np.repeat(1 / (1 + common), 2), minlength=people)


@dataclass(frozen=True)
class TieNetwork:
    """People are numbers below `people`. Each tie is a row of `ends` and of `features`."""

    people: int
    ends: np.ndarray
    names: list[str]
    features: np.ndarray
    triangles: Triangles
    originals: np.ndarray | None = None  # a number for each tie, which its copies share

    @classmethod
    def of(cls, ends: np.ndarray, features: dict[str, np.ndarray]) -> "TieNetwork":
        """The network of these ties. In crowds, a "rule_score" says which triangles are kept."""
        names = sorted(features)
        adjacency, common = list_neighbours(ends), features.get("common_neighbours")
        triangles = _make_room(count_common_neighbours(adjacency)[0] if common is None else common)
        strength = features.get("rule_score", np.zeros(len(ends)))
        _walk_triangles(adjacency, strength.astype(np.float64), triangles)
        matrix = np.stack([features[name] for name in names], axis=1, dtype=np.float32)
        return cls(len(adjacency.start) - 1, ends, names, matrix, triangles)

    def __len__(self) -> int:
        return len(self.ends)

    def column(self, name: str) -> np.ndarray:
        return self.features[:, self.names.index(name)]

    def mark_ties(self, people: np.ndarray) -> np.ndarray:
        """Mark the ties of the marked people, and every copy of one."""
        ties = people[self.ends[:, 0]] | people[self.ends[:, 1]]
        if self.originals is None:
            return ties
        return np.isin(self.originals, self.originals[ties], kind="table")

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
        return TieNetwork(int(kept.sum()), ends, self.names, self.features[held], triangles), held


def _renumber(kept: np.ndarray) -> np.ndarray:
    return np.cumsum(kept, dtype=np.int32) - 1


def hold_known(probability: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """Put the known labels in place of their ties' probabilities."""
    return probability if known is None else np.where(known == UNKNOWN, probability, known)
