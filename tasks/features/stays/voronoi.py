"""Masts' Voronoi polygons, drawn a neighbourhood at a time so that memory stays flat."""

from collections.abc import Iterator

import numpy as np
import shapely
from scipy.spatial import KDTree

from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE

REACH_KM = 5  # no mast speaks for a point of interest, or for land, further off than this
_AT_ONCE = 10_000
_NEIGHBOURS = 16


def draw_polygons(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Return each position's Voronoi polygon in degrees, cut off at `REACH_KM`."""
    polygons = np.empty(len(lon), object)
    for rows, drawn in draw_in_batches(lon, lat):
        polygons[rows] = drawn
    return polygons


def draw_in_batches(lon: np.ndarray, lat: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some rows and their polygons, until all are drawn."""
    squeeze = np.array([np.cos(np.radians(np.median(lat))), 1])
    sites, site = np.unique(np.column_stack([lon, lat]) * squeeze, axis=0, return_inverse=True)
    tree = KDTree(sites)
    by_neighbourhood = np.argsort(np.argsort(tree.indices)[site], kind="stable")
    for at in range(0, len(lon), _AT_ONCE):
        rows = by_neighbourhood[at : at + _AT_ONCE]
        own, position = np.unique(site[rows], return_inverse=True)
        polygons = _draw_some(tree, own)
        polygons = shapely.transform(polygons, lambda corners: (corners / squeeze).round(6))
        yield rows, shapely.orient_polygons(polygons)[position]


def _draw_some(tree: KDTree, own: np.ndarray) -> np.ndarray:
    """A polygon is right once no site that was left out is the nearest to one of its corners."""
    polygons, unsure = np.empty(len(own), object), np.arange(len(own))
    rivals = own[:0]
    while len(unsure):
        near = tree.query(tree.data[own[unsure]], min(_NEIGHBOURS, tree.n))[1]
        near = np.union1d(near, rivals)
        polygons[unsure] = _draw_among(tree.data[near], np.searchsorted(near, own[unsure]))
        corners, polygon = shapely.get_coordinates(polygons[unsure], return_index=True)
        nearest = tree.query(corners)[1]
        is_missed = ~np.isin(nearest, near)
        rivals = np.union1d(rivals, nearest[is_missed])
        unsure = unsure[np.unique(polygon[is_missed])]
    return polygons


def _draw_among(sites: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    radius = REACH_KM / KM_PER_DEGREE
    if len(sites) == 1:
        return shapely.buffer(shapely.points(sites), radius, quad_segs=4)
    frame = shapely.box(*sites.min(axis=0) - radius, *sites.max(axis=0) + radius)
    diagram = shapely.voronoi_polygons(shapely.multipoints(sites), extend_to=frame, ordered=True)
    polygons, centres = shapely.get_parts(diagram)[wanted], sites[wanted]
    extent = np.abs(shapely.bounds(polygons) - np.tile(centres, 2)).max(axis=1)
    is_wide = ~(extent < 0.68 * radius)  # a box this size fits in the reach
    reach = shapely.buffer(shapely.points(centres[is_wide]), radius, quad_segs=4)
    polygons[is_wide] = shapely.intersection(shapely.make_valid(polygons[is_wide]), reach)
    return polygons
