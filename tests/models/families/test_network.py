from collections import Counter
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from tie_networks import network_of

from wayfolk.models.families.network import (
    MAX_TRIANGLES,
    count_parties,
    describe_structure,
)

GRAPHS = [nx.karate_club_graph(), nx.gnm_random_graph(40, 70, seed=1), nx.path_graph(5)]


def describe(graph, path_limit):
    return describe_structure(np.array(graph.edges, dtype=np.int32), path_limit)


def sides_of(network, tie):
    start, sides = network.triangles
    return {
        frozenset(map(tuple, network.ends[row].tolist()))
        for row in sides[start[tie] : start[tie + 1]]
    }


@pytest.mark.parametrize("graph", GRAPHS)
def test_network_features_equal_those_of_networkx(graph):
    features = describe(graph, path_limit=len(graph))
    common = [nx.common_neighbors(graph, a, b) for a, b in graph.edges]
    degrees = [np.mean([graph.degree[c] for c in both] or [0]) for both in common]
    betweenness = nx.edge_betweenness_centrality(graph, normalized=False)
    assert features["common_neighbours"].tolist() == [len(both) for both in common]
    assert features["common_neighbour_degree"] == pytest.approx(degrees)
    assert features["betweenness"] == pytest.approx([betweenness[tie] for tie in graph.edges])


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_bounded_betweenness_counts_only_the_short_paths(limit):
    graph, shares = GRAPHS[0], Counter()
    for one, two in combinations(graph, 2):
        paths = list(nx.all_shortest_paths(graph, one, two))
        for path in paths if len(paths[0]) <= limit + 1 else []:
            shares.update({frozenset(step): 1 / len(paths) for step in pairwise(path)})
    expected = [shares[frozenset(tie)] for tie in graph.edges]
    assert describe(graph, limit)["betweenness"] == pytest.approx(expected)


def test_each_tie_lists_the_other_sides_of_its_triangles():
    graph = GRAPHS[0]
    network = network_of(list(graph.edges))
    for tie, (a, b) in enumerate(graph.edges):
        thirds = nx.common_neighbors(graph, a, b)
        expected = {frozenset(tuple(sorted((end, c))) for end in (a, b)) for c in thirds}
        assert sides_of(network, tie) == expected


def test_a_tie_in_a_tour_keeps_its_strongest_triangles():
    ends = list(combinations(range(100), 2))
    family = {(0, 1), (0, 99), (1, 99)}
    network = network_of(ends, rule_score=[float(tie in family) for tie in ends])
    assert len(sides_of(network, 0)) == MAX_TRIANGLES
    assert frozenset({(0, 99), (1, 99)}) in sides_of(network, 0)


def test_a_part_of_a_network_has_the_triangles_that_it_would_have_alone():
    whole = network_of(list(GRAPHS[0].edges))
    part, _ = whole.among(np.arange(whole.people) % 4 != 1)
    alone = network_of(part.ends)
    assert len(part.triangles.sides) > 0
    assert all(sides_of(part, tie) == sides_of(alone, tie) for tie in range(len(part)))


def test_a_tour_is_one_party_and_a_shared_id_is_many():
    tour = list(combinations(range(50), 2))
    shared = [tie for p in range(51, 71, 2) for tie in combinations((50, p, p + 1), 2)]
    parties = count_parties(np.array(tour + shared), 71)
    assert parties[[0, 50, 51]] == pytest.approx([1, 10, 1])
