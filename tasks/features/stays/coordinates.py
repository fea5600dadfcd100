"""Positions and the study area in WGS-84, and telling when longitude and latitude are swapped."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
import shapely

from wayfolk.errors import InputError
from wayfolk.jobs.signalling import Area
from wayfolk.tasks.node import node

KM_PER_DEGREE = 111.195
NOWHERE = (pl.col("lon") == 0) & (pl.col("lat") == 0)  # what exports write for no position
# GCJ-02 is defined on the Krasovsky ellipsoid, and only inside this box.
_AXIS_M, _ECCENTRICITY_2 = 6_378_245.0, 0.00669342162296594323
_WEST, _SOUTH, _EAST, _NORTH = 72.004, 0.8293, 137.8347, 55.8271
_BAIDU_WAVE = np.pi * 3000 / 180

Shapes = TypeVar("Shapes", shapely.Geometry, np.ndarray)
Degrees = tuple[np.ndarray, np.ndarray]


def to_wgs84(rows: pl.DataFrame, crs: str) -> pl.DataFrame:
    """Convert the `lon` and `lat` columns from "WGS-84", "GCJ-02" or "BD-09", to within 1 cm."""
    if crs == "WGS-84" or "lon" not in rows.columns:
        return rows
    given = rows.select("lon", "lat").to_numpy().T
    guess = given.copy()
    # The offsets have no closed inverse, but change so slowly that each pass gains two digits.
    for _ in range(4):
        shifted = _gcj02(*guess) if crs == "GCJ-02" else _bd09(*_gcj02(*guess))
        guess += given - np.array(shifted)
    return rows.with_columns(
        lon=pl.Series(guess[0], nan_to_null=True), lat=pl.Series(guess[1], nan_to_null=True)
    )


def refuse_half_position(columns: list[str], name: str) -> None:
    """Raise if an input has one of `lon` and `lat` without the other."""
    if ("lon" in columns) != ("lat" in columns):
        raise InputError(f"{name}: give both `lon` and `lat` under `columns`, or neither.")


def refuse_swapped(
    rows: pl.DataFrame, name: str, around: tuple[float, float, float, float] | None = None
) -> None:
    """Raise if the positions make sense only with `lon` and `lat` exchanged.

    They do where nobody lives at that latitude, or where they fall in the box `around` (west,
    south, east, north: what the job's other inputs cover) only once exchanged.
    """
    lon, lat = pl.col("lon"), pl.col("lat")
    west, south, east, north = around or (-180, -60, 180, 80)
    as_given, exchanged = rows.select(
        given=(lon.is_between(west, east) & lat.is_between(south, north)).mean(),
        exchanged=(lat.is_between(west, east) & lon.is_between(south, north)).mean(),
    ).row(0)
    if as_given is not None and as_given < 0.1 and exchanged > 0.5:
        raise InputError(
            f"{name}: longitude and latitude look swapped. Exchange columns.lon and columns.lat "
            "in the job; in an area or in zones, longitude comes first."
        )


@node
def read_area(area: Area | None) -> str | None:
    """The area in WGS-84, as well-known text."""
    if area is None:
        return None
    name = area.path.name if area.path else "area"
    shape = _read_polygons(area.path) if area.path else shapely.box(*area.bbox or ())
    return shapely.to_wkt(shapes_to_wgs84(shape, name, area.crs), rounding_precision=7)


def shapes_to_wgs84(shapes: Shapes, name: str, crs: str) -> Shapes:
    """Convert a shape or an array of them, unless longitude and latitude look swapped."""

    def convert(corners: np.ndarray) -> np.ndarray:
        rows = pl.DataFrame(corners, schema=["lon", "lat"], orient="row")
        refuse_swapped(rows, name)
        return to_wgs84(rows, crs).to_numpy()

    return shapely.transform(shapes, convert)


def mark_inside(places: pl.DataFrame, area: str | None, source: str) -> pl.DataFrame:
    """Add `is_inside`, which is true for all where there is no area."""
    if area is None or places.is_empty():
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


def _gcj02(lon: np.ndarray, lat: np.ndarray) -> Degrees:
    x, y = lon - 105, lat - 35
    shared = 0.1 * x * y + _waves(x, (20, 6), (20, 2))
    north = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.2 * np.sqrt(np.abs(x)) + shared
    north += _waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    east = 300 + x + 2 * y + 0.1 * x * x + 0.1 * np.sqrt(np.abs(x)) + shared
    east += _waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    flattening = 1 - _ECCENTRICITY_2 * np.sin(np.radians(lat)) ** 2
    north_deg = np.degrees(north * flattening**1.5 / (_AXIS_M * (1 - _ECCENTRICITY_2)))
    east_deg = np.degrees(east * np.sqrt(flattening) / (_AXIS_M * np.cos(np.radians(lat))))
    inside = (lon >= _WEST) & (lon <= _EAST) & (lat >= _SOUTH) & (lat <= _NORTH)
    return np.where(inside, lon + east_deg, lon), np.where(inside, lat + north_deg, lat)


def _waves(degrees: np.ndarray, *terms: tuple[float, float]) -> np.ndarray:
    return 2 / 3 * np.sum([size * np.sin(np.pi * pace * degrees) for size, pace in terms], axis=0)


def _bd09(lon: np.ndarray, lat: np.ndarray) -> Degrees:
    radius = np.hypot(lon, lat) + 0.00002 * np.sin(lat * _BAIDU_WAVE)
    angle = np.arctan2(lat, lon) + 0.000003 * np.cos(lon * _BAIDU_WAVE)
    return radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006
