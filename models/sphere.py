"""Positions as points in space, where a straight line orders places as the great circle does."""

import numpy as np

EARTH_RADIUS_KM = 6371.0088


def to_points_km(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Return a row of x, y and z for each position. An unknown position gives NaN.

    The chord between two points is short of the great circle by 1 m at 100 km, and it is right
    across the 180th meridian and near the poles.
    """
    lon, lat = np.radians(lon), np.radians(lat)
    unit = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return EARTH_RADIUS_KM * np.stack(unit, axis=-1)


def measure_km(origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    """The great-circle distance between rows of longitude and latitude.

    >>> measure_km(np.array([[0.0, 0.0]]), np.array([[90.0, 0.0]])).round().tolist()
    [10008.0]
    """
    return to_arc_km(to_points_km(*origins.T) - to_points_km(*destinations.T))


def to_arc_km(chords_km: np.ndarray) -> np.ndarray:
    """The great-circle length of each row's difference between two points."""
    length_km = np.sqrt(np.einsum("...i,...i", chords_km, chords_km))
    return 2 * EARTH_RADIUS_KM * np.arcsin((length_km / (2 * EARTH_RADIUS_KM)).clip(max=1))
