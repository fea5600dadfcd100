"""From ties' probabilities to families: by cutting, by Infomap or by Leiden."""

import random
from functools import partial
from threading import Lock

import numpy as np

from wayfolk.models.families.network import label_components
from wayfolk.models.parallel import in_own_process

MANY_LINKS = 300_000  # Infomap and Leiden hold the GIL, and on fewer only for seconds
# igraph draws from one generator for the whole process.
_IGRAPH_RANDOM = Lock()


def group_people(
    ends: np.ndarray, people: int, probability: np.ndarray, grouping: str, threshold: float
) -> np.ndarray:
    """Cut the ties under `threshold`, group people by the rest, and number each one's family."""
    kept = probability >= threshold
    ends, weights = ends[kept], probability[kept].round(6)
    component = label_components(ends, people)
    if grouping == "cut":
        return component
    loose = ~_is_complete(component, ends)[component[ends[:, 0]]]
    if not loose.any():
        return component
    members, links = np.unique(ends[loose], return_inverse=True)
    divide = {"infomap": _infomap, "leiden": _leiden}[grouping]
    if len(links) > MANY_LINKS:
        divide = partial(in_own_process, divide)
    component[members] = people + divide(links, weights[loose], threshold)
    return np.unique(component, return_inverse=True)[1]


def _is_complete(component: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Mark the components in which everyone is tied to everyone: there is nothing to divide."""
    sizes = np.bincount(component)
    return np.bincount(component[ends[:, 0]], minlength=len(sizes)) == sizes * (sizes - 1) // 2


def _infomap(links: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    import infomap

    network = infomap.Network()
    network.add_links(np.column_stack([links, weights]))
    modules = infomap.run(network, two_level=True, seed=1).modules()
    return np.fromiter(modules.values(), dtype=int)[np.argsort(np.fromiter(modules, dtype=int))]


def _leiden(links: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    """The constant Potts model: members' ties average at least half the threshold."""
    import igraph

    graph = igraph.Graph(n=int(links.max()) + 1, edges=links)
    with _IGRAPH_RANDOM:
        igraph.set_random_number_generator(random.Random(1))
        found = graph.community_leiden("CPM", weights, resolution=threshold / 2, n_iterations=3)
        igraph.set_random_number_generator(random)
    return np.array(found.membership)
