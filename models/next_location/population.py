"""What everyone together does: counts of visits and moves, with no person in them."""

from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator

from wayfolk.models.next_location.histories import Histories

DAY_PARTS = 8
POPULAR = 12  # enough to fill ten ranks for a person with no history


def day_part(seconds: np.ndarray) -> np.ndarray:
    """The three-hour part of the local day."""
    return seconds % 86_400 // (86_400 // DAY_PARTS)


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Count how often each (row, column) occurs."""
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def look_up(counts: sparse.csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `counts[rows, columns]`, which broadcast, with 0 outside the matrix."""
    rows, columns = np.broadcast_arrays(rows, columns)
    inside = (rows >= 0) & (rows < counts.shape[0]) & (columns >= 0) & (columns < counts.shape[1])
    found = np.zeros(rows.shape, np.float32)
    if inside.any():
        found[inside] = np.asarray(counts[rows[inside], columns[inside]]).ravel()
    return found


def commonest(counts: sparse.csr_matrix, most: int) -> np.ndarray:
    """Return each row's `most` largest columns, then -1; and a last row of -1 for unknown rows."""
    row = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    order = np.lexsort((counts.indices, -counts.data, row))
    rank = np.arange(len(row)) - counts.indptr[row]
    top = np.full((counts.shape[0] + 1, most), -1, np.int64)
    top[row[rank < most], rank[rank < most]] = counts.indices[order][rank < most]
    return top


class Population(BaseEstimator):
    """The places that training saw, and how often each was visited, when, and from where."""

    def fit(self, histories: Histories) -> Self:
        """Count the visits. Places are numbered as `histories` numbers them."""
        track, size = histories.track, len(histories.places)
        self.places_ = histories.places["place_id"].to_numpy().astype(str)
        self.degrees_ = histories.places.select("lon", "lat").to_numpy()
        self.visits_ = np.bincount(track.place, minlength=size)
        by_person = count_pairs(histories.person, track.place, (len(histories.people), size))
        self.visitors_ = by_person.getnnz(axis=0)
        self.popular_ = np.lexsort((-self.visits_, -self.visitors_))[:POPULAR]
        later, square = histories.ask_later(0).stop, (size, size)
        here, there = track.place[later - 1], track.place[later]
        moves = pl.DataFrame({"person": histories.person[later], "here": here, "there": there})
        # A move that one person alone made is part of their track.
        shared = moves.filter(pl.n_unique("person").over("here", "there") > 1)
        self.moves_ = count_pairs(shared["here"].to_numpy(), shared["there"].to_numpy(), square)
        self.successors_ = commonest(self.moves_, POPULAR // 2)
        self.day_parts_ = count_pairs(track.place, day_part(track.arrived_s), (size, DAY_PARTS))
        self.categories_ = histories.places["category"].drop_nulls().unique().sort().to_list()
        category = self.place_categories_ = self.number_categories(histories)
        kinds = len(self.categories_) + 1
        self.category_moves_ = count_pairs(category[here], category[there], (kinds, kinds))
        return self

    def places(self) -> pl.DataFrame:
        """Return `place_id`, `lon`, `lat` and `category`, in the order of their numbers."""
        lon, lat = (pl.Series(degrees, nan_to_null=True) for degrees in self.degrees_.T)
        category = pl.Series([None, *self.categories_], dtype=pl.String)[self.place_categories_]
        return pl.DataFrame(
            {"place_id": self.places_, "lon": lon, "lat": lat, "category": category}
        )

    def number_categories(self, histories: Histories) -> np.ndarray:
        """Each place's category from 1, or 0 where it has none that training saw."""
        category = histories.places["category"].cast(pl.Enum(self.categories_), strict=False)
        return (category.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()


def pick(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return `values[places]`, with 0 for a place that training never saw."""
    return np.append(values, 0)[np.minimum(places, len(values))]
