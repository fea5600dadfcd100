"""A phone's own fixes: telling them from masts' positions, and gathering them into places."""

import numpy as np
import polars as pl

from wayfolk.models.compiling import compiled
from wayfolk.models.sphere import to_points_km

PLACE_KM = 0.1  # the radius of a place
_MASTS_KM = 0.03  # two masts seldom stand closer
_WANDER_KM = 0.15  # how far the fixes of a phone at rest may stray


def are_fixes(records: pl.DataFrame) -> bool:
    """A phone at rest gives one mast's position over and over, but its own a little off each time.

    So these are fixes if, of the steps within a place's radius, a quarter are shorter than the way
    from one mast to another or end at a position that is new. Masts come to under a tenth.
    """
    records = records.sort("person_id", "time", "lon", "lat")
    points_km = to_points_km(records["lon"].to_numpy(), records["lat"].to_numpy())
    step_km = pl.lit(pl.Series(np.linalg.norm(np.diff(points_km, axis=0, prepend=0), axis=1)))
    is_astray = (step_km > 0) & (
        (step_km < _MASTS_KM) | pl.struct("lon", "lat").is_first_distinct()
    )
    is_near = (step_km < PLACE_KM) & ~pl.col("person_id").is_first_distinct()
    return records.select(4 * (is_near & is_astray).sum() > is_near.sum()).item()


def gather_squares(squares: pl.DataFrame) -> pl.DataFrame:
    """Move each square's `lon` and `lat` to the mean of its place; keep its own as `square_*`."""
    squares = squares.sort("cell")
    points_km = to_points_km(squares["lon"].to_numpy(), squares["lat"].to_numpy())
    centre = find_centres(points_km, squares["rows"].to_numpy(writable=True), PLACE_KM)
    # Whole millionths of a degree add up the same in any order.
    total = ((pl.col("lon", "lat") * 1e6).round().cast(pl.Int64) * pl.col("rows")).sum()
    return (
        squares.with_columns(centre=centre, square_lon="lon", square_lat="lat")
        .with_columns((total / pl.sum("rows") / 1e6).over("centre"))
        .drop("centre")
    )


@compiled
def steady_fixes(offsets: np.ndarray, squares: np.ndarray, points_km: np.ndarray) -> None:
    """Move each fix to the person's own busiest square nearby, so that no border cuts a stay."""
    number_of = np.zeros(len(points_km), np.int64)
    for person in range(len(offsets) - 1):
        fixes = squares[offsets[person] : offsets[person + 1]]
        own = np.unique(fixes[fixes >= 0])
        number_of[own] = np.arange(len(own))
        counts = np.bincount(number_of[fixes[fixes >= 0]])
        centres = own[find_centres(points_km[own], counts, _WANDER_KM)]
        for row in range(len(fixes)):
            if fixes[row] >= 0:
                fixes[row] = centres[number_of[fixes[row]]]


@compiled
def find_centres(points_km: np.ndarray, weights: np.ndarray, radius_km: float) -> np.ndarray:
    """Each point's centre. The heaviest point that has none takes all free ones in its radius."""
    centres = np.full(len(weights), -1, np.int64)
    if not len(weights):
        return centres
    widest = np.array([np.ptp(points_km[:, axis]) for axis in range(3)]).argmax()
    order = np.argsort(points_km[:, widest])
    along = points_km[order, widest]
    for centre in np.argsort(-weights, kind="mergesort"):
        if centres[centre] < 0:
            at = points_km[centre, widest]
            low, high = np.searchsorted(along, np.array([at - radius_km, at + radius_km]))
            for point in order[low:high]:
                if centres[point] < 0:
                    squared = 0.0
                    for axis in range(3):
                        squared += (points_km[point, axis] - points_km[centre, axis]) ** 2
                    if squared <= radius_km**2:
                        centres[point] = centre
    return centres
