"""China's two offset coordinate systems, and telling when longitude and latitude are swapped."""

import numpy as np
import polars as pl

from wayfolk.errors import InputError

# GCJ-02 is defined on the Krasovsky ellipsoid, and only inside this box.
_AXIS_M, _ECCENTRICITY_2 = 6_378_245.0, 0.00669342162296594323
_WEST, _SOUTH, _EAST, _NORTH = 72.004, 0.8293, 137.8347, 55.8271
_BAIDU_WAVE = np.pi * 3000 / 180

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
            "in the job; in an area, longitude comes first."
        )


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
    return lon + east_deg * inside, lat + north_deg * inside


def _waves(degrees: np.ndarray, *terms: tuple[float, float]) -> np.ndarray:
    return 2 / 3 * np.sum([size * np.sin(np.pi * pace * degrees) for size, pace in terms], axis=0)


def _bd09(lon: np.ndarray, lat: np.ndarray) -> Degrees:
    radius = np.hypot(lon, lat) + 0.00002 * np.sin(lat * _BAIDU_WAVE)
    angle = np.arctan2(lat, lon) + 0.000003 * np.cos(lon * _BAIDU_WAVE)
    return radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006
