"""Places: masts with their sectors, their Voronoi polygons, and what each is for."""

import numpy as np
import polars as pl
import shapely
from scipy.spatial import KDTree

from wayfolk.models.next_location.sphere import to_points_km

REACH_KM = 5  # no mast speaks for a point of interest, or for land, further off than this
_KM_PER_DEGREE = 111.195


def name_places(cells: pl.DataFrame) -> pl.DataFrame:
    """Add `place_id`: cells at one position are one place, named by the first of their ids.

    A position with no `cell_id` is named `lon,lat`, and a cell with no position is its own place.
    """
    cells = cells.with_columns(pl.col("lon", "lat").round(6))
    name = pl.coalesce(pl.col("cell_id").min().over("lon", "lat"), pl.format("{},{}", "lon", "lat"))
    return cells.with_columns(
        place_id=pl.when(pl.col("lon").is_null()).then("cell_id").otherwise(name)
    )


def label_places(places: pl.DataFrame, pois: pl.DataFrame, by_share: bool) -> pl.DataFrame:
    """Give places with no `category` the commonest one of the points in their Voronoi polygon.

    `by_share` weighs each point by the log of its category's rarity, so that what is everywhere,
    such as bicycle parking, does not name every place.
    """
    located = places.drop_nulls(["lon", "lat"]).sort("place_id")
    if located.is_empty() or pois.is_empty():
        return places
    distance_km, nearest = KDTree(_points_km(located)).query(_points_km(pois))
    rarity = (1 + pl.len().log() - pl.len().over("category").log()) if by_share else pl.lit(1.0)
    labels = (
        pois.select("category", place_id=located["place_id"].gather(nearest), weight=rarity)
        .filter(distance_km <= REACH_KM)
        .group_by("place_id", "category")
        .agg(score=pl.len() * pl.first("weight"))
        .sort(-pl.col("score"), "category")
        .unique("place_id", keep="first")
        .select("place_id", label="category")
    )
    labelled = places.join(labels, on="place_id", how="left", maintain_order="left")
    return labelled.with_columns(category=pl.coalesce("category", "label")).drop("label")


def draw_polygons(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Return each position's Voronoi polygon in degrees, cut off at `REACH_KM`."""
    squeeze = np.array([np.cos(np.radians(np.median(lat))), 1])
    sites, site = np.unique(np.column_stack([lon, lat]) * squeeze, axis=0, return_inverse=True)
    reach = shapely.buffer(shapely.points(sites), REACH_KM / _KM_PER_DEGREE, quad_segs=4)
    if len(sites) > 1:
        frame = shapely.box(*shapely.total_bounds(reach))
        diagram = shapely.voronoi_polygons(
            shapely.multipoints(sites), extend_to=frame, ordered=True
        )
        polygons = shapely.get_parts(diagram)
        is_wide = ~shapely.contains(reach, polygons)
        polygons[is_wide] = shapely.intersection(
            shapely.make_valid(polygons[is_wide]), reach[is_wide]
        )
        reach = polygons
    polygons = shapely.transform(reach, lambda corners: (corners / squeeze).round(6))
    return shapely.orient_polygons(polygons)[site]


def _points_km(rows: pl.DataFrame) -> np.ndarray:
    return to_points_km(rows["lon"].to_numpy(), rows["lat"].to_numpy())
