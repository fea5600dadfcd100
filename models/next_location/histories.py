"""People's visits as arrays, and the queries "where next?" that are put to a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from wayfolk.frames import with_absent
from wayfolk.models.sphere import to_points_km

MEMORY = 2000  # the visits before a query that a model reads
TRAINING_SHARE = 0.8  # of each person's visits, where later ones are held out
_MIRROR_S = 10_000 * 604_800 + 86_400 * 6  # keeps weekends on weekends


class Track(NamedTuple):
    """Visits in order of person and time. Times are seconds on the local clock."""

    place: np.ndarray
    arrived_s: np.ndarray
    latest_s: np.ndarray  # when the last of the merged repeats began
    repeats: np.ndarray


class Queries(NamedTuple):
    """Where does a person go after visits `first` to `stop` - 1 and then the places `ahead`?"""

    first: np.ndarray
    stop: np.ndarray
    ahead: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Queries":
        """Keep some of the queries."""
        return Queries(self.first[rows], self.stop[rows], self.ahead[rows])

    def sample(self, most: int, seed: int = 0) -> "Queries":
        """Keep at most `most` queries, drawn at random and left in their order."""
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self.stop))[:most]))

    def after(self, places: np.ndarray) -> "Queries":
        """Ask again, each as if the person had gone on to one more place."""
        return self._replace(ahead=np.column_stack([self.ahead, places]))


@dataclass(frozen=True)
class Histories:
    """Visits with repeats of one place merged. A `place` is a row of `places`."""

    people: pl.Series
    offsets: np.ndarray
    track: Track
    places: pl.DataFrame  # place_id, lon, lat, category

    @classmethod
    def of(cls, visits: pl.DataFrame) -> Self:
        """Read `person_id`, `place_id` and `start`, with `lon`, `lat` and `category` if given."""
        optional = {"lon": pl.Float64, "lat": pl.Float64, "category": pl.String}
        visits = (
            with_absent(visits, **optional)
            .sort("person_id", "start", "place_id", *optional)
            .unique(["person_id", "start", "place_id"], keep="first", maintain_order=True)
        )
        places = visits.group_by("place_id").agg(pl.col(*optional).drop_nulls().first())
        places = places.sort("place_id")
        merged = visits.group_by(pl.struct("person_id", "place_id").rle_id().alias("run")).agg(
            pl.first("person_id", "place_id"),
            arrived_s=pl.first("start"),
            latest_s=pl.last("start"),
            repeats=pl.len(),
        )
        merged = merged.sort("run").with_columns(
            pl.col("arrived_s", "latest_s").dt.replace_time_zone(None).dt.epoch("s"),
            place=pl.col("place_id").cast(pl.Enum(places["place_id"])).to_physical(),
        )
        people = merged["person_id"].rle().struct.unnest()
        offsets = np.append(0, people["len"].to_numpy().cumsum(dtype=np.int64))
        track = Track(*(merged[name].to_numpy().astype(np.int64) for name in Track._fields))
        return cls(people["value"].alias("person_id"), offsets, track, places)

    @cached_property
    def person(self) -> np.ndarray:
        """Each visit's person, as a row of `people`."""
        return np.repeat(np.arange(len(self.people)), np.diff(self.offsets))

    @cached_property
    def points_km(self) -> np.ndarray:
        """Each place as a point in space."""
        return to_points_km(self.places["lon"].to_numpy(), self.places["lat"].to_numpy())

    def cuts(self, share: float) -> np.ndarray:
        """For each person, the first visit after that share of their visits."""
        return self.offsets[:-1] + np.maximum(np.diff(self.offsets) * share, 1).astype(np.int64)

    def earlier(self, share: float = TRAINING_SHARE) -> Self:
        """Keep that share of each person's visits, and only the places of those visits."""
        cuts = self.cuts(share)
        is_kept = np.arange(len(self.track.place)) < cuts[self.person]
        track = Track(*(column[is_kept] for column in self.track))
        seen, place = np.unique(track.place, return_inverse=True)
        offsets = np.append(0, np.cumsum(cuts - self.offsets[:-1]))
        return replace(
            self, offsets=offsets, track=track._replace(place=place), places=self.places[seen]
        )

    def mirrored(self) -> Self:
        """Run each person's visits backwards in time: further examples of how places connect."""
        person, track = self.person, self.track
        rows = self.offsets[person] + self.offsets[person + 1] - 1 - np.arange(len(person))
        times = (_MIRROR_S - track.latest_s[rows], _MIRROR_S - track.arrived_s[rows])
        return replace(self, track=Track(track.place[rows], *times, track.repeats[rows]))

    def renumber(self, known: pl.DataFrame) -> Self:
        """Number the places as `known` does, with those that it lacks after them."""
        places = pl.concat(
            [known, self.places.join(known, on="place_id", how="anti").sort(pl.all())]
        )
        number = self.places["place_id"].cast(pl.Enum(places["place_id"])).to_physical().to_numpy()
        track = self.track._replace(place=number.astype(np.int64)[self.track.place])
        return replace(self, track=track, places=places)

    def ask_later(self, share: float = TRAINING_SHARE) -> Queries:
        """Ask about every visit that `earlier` leaves out. The answer is `track.place[stop]`."""
        return self.ask(
            np.flatnonzero(np.arange(len(self.person)) >= self.cuts(share)[self.person])
        )

    def ask_next(self) -> Queries:
        """Ask where each person goes after their last visit."""
        return self.ask(self.offsets[1:].copy())

    def windows(self, queries: Queries, length: int) -> np.ndarray:
        """The last `length` places before each query; -1 where the history is shorter."""
        rows = queries.stop[:, None] + np.arange(-length, 0)
        seen = np.where(rows >= queries.first[:, None], self.track.place[rows.clip(0)], -1)
        return np.hstack([seen, queries.ahead])[:, -length:]

    def ask(self, stop: np.ndarray) -> Queries:
        """Ask what follows each visit `stop` - 1."""
        first = np.maximum(self.offsets[self.person[stop - 1]], stop - MEMORY)
        return Queries(first, stop, np.empty((len(stop), 0), np.int64))
