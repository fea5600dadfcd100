"""The study area, from a GeoJSON file or a bounding box."""

from pathlib import Path

import numpy as np
import polars as pl
import shapely

from wayfolk.errors import InputError
from wayfolk.jobs.mobility import Area
from wayfolk.tasks.mobility.coordinates import refuse_swapped, to_wgs84
from wayfolk.tasks.node import node


@node
def read_area(area: Area | None) -> str | None:
    """The area in WGS-84, as well-known text."""
    if area is None:
        return None
    name = area.path.name if area.path else "area"
    shape = _read_polygons(area.path) if area.path else shapely.box(*area.bbox or ())

    def convert(corners: np.ndarray) -> np.ndarray:
        rows = pl.DataFrame(corners, schema=["lon", "lat"], orient="row")
        refuse_swapped(rows, name)
        return to_wgs84(rows, area.crs).to_numpy()

    return shapely.to_wkt(shapely.transform(shape, convert), rounding_precision=7)


def mark_inside(places: pl.DataFrame, area: str | None, source: str) -> pl.DataFrame:
    """Add `is_inside`, which is true for all where there is no area."""
    if area is None:
        return places.with_columns(is_inside=True)
    if not places["lon"].count():
        raise InputError(f"{source}: `area` needs coordinates. Give them, or leave the area out.")
    shape = shapely.from_wkt(area)
    refuse_swapped(places, f"{source} or the area", shape.bounds)
    shapely.prepare(shape)
    is_inside = shapely.intersects_xy(shape, places["lon"].to_numpy(), places["lat"].to_numpy())
    if not is_inside.any():
        raise InputError(f"{source}: no place lies inside `area`. Check its order and its `crs`.")
    return places.with_columns(is_inside=is_inside)


def _read_polygons(path: Path) -> shapely.Geometry:
    try:
        parts = shapely.get_parts(shapely.from_geojson(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check `path` under [inputs.area].") from None
    except (OSError, UnicodeError, shapely.errors.ShapelyError):
        parts = np.array([], object)
    polygons = parts[shapely.get_dimensions(parts) == 2]
    if not len(polygons):
        raise InputError(
            f"{path.name}: not GeoJSON with a polygon. Export the area as UTF-8 GeoJSON, or give "
            "[inputs.area]  bbox = [west, south, east, north]"
        )
    return shapely.union_all(shapely.make_valid(polygons))
