"""The next-location estimator: visits in, each person's next places and route out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import polars_hash
from sklearn.base import BaseEstimator, clone

from wayfolk.models.next_location.histories import Histories, Queries
from wayfolk.models.next_location.lstm import PlaceLSTM
from wayfolk.models.next_location.rankings import NextPlaceModel, Ranking

_PEOPLE_AT_ONCE = 20_000
BEAM = 3


@dataclass(eq=False, repr=False)
class NextPlaceForecaster(BaseEstimator):
    """Wraps a model that ranks next places, and follows it for `steps` steps.

    With `is_sampled`, an LSTM's routes are drawn at random as in the paper; otherwise they come
    from beam search.

    >>> from wayfolk.models.next_location.baselines import MarkovChain
    >>> visits = pl.DataFrame({"person_id": "a", "place_id": ["home", "work", "gym"] * 3})
    >>> histories = Histories.of(visits.with_columns(start=pl.from_epoch(pl.row_index() * 3600)))
    >>> routes = NextPlaceForecaster(MarkovChain(), steps=2).fit(histories).predict(histories)
    >>> routes.filter(rank=1)["place_id"].to_list()
    ['home', 'work']
    """

    model: NextPlaceModel
    steps: int = 5
    is_sampled: bool = False

    def fit(self, histories: Histories) -> Self:
        """Fit a copy of the model."""
        self.model_ = clone(self.model).fit(histories)
        return self

    def predict(self, histories: Histories) -> pl.DataFrame:
        """Return ten ranked places for step 1, and for each further step the route from the first.

        Columns: `person_id`, `step`, `rank`, `place_id`, `probability`, `lon`, `lat`, `category`.
        A person gets fewer rows where there are fewer places to name.
        """
        histories = histories.renumber(self.model_.population_.places())
        queries = histories.ask_next()
        batches = range(0, max(len(histories.people), 1), _PEOPLE_AT_ONCE)
        asked = (queries.take(slice(at, at + _PEOPLE_AT_ONCE)) for at in batches)
        return pl.concat([self._predict(histories, batch) for batch in asked])

    def evaluate(self, histories: Histories, queries: Queries, most_routes: int) -> pl.DataFrame:
        """Set predictions against what happened: a row a query, in order.

        Columns: the `visit` (a row of `histories`) with its `person_id`, `place_id` and `start`,
        the `rank` of that place (null past ten), and `steps_right`, the length of the route's right
        start. That is null where the visits end before the route does, and beyond `most_routes`.
        """
        histories = histories.renumber(self.model_.population_.places())
        place, person = histories.track.place, histories.person[queries.stop]
        ranking = self.model_.rank(histories, queries)
        whole = np.flatnonzero(queries.stop + self.steps <= histories.offsets[person + 1])
        rows = np.sort(np.random.default_rng(0).permutation(whole)[:most_routes])
        first = None if self.is_sampled else Ranking(*(part[rows] for part in ranking))
        routes = self._follow(histories, queries.take(rows), first)
        truth = place[queries.stop[rows, None] + np.arange(self.steps)]
        steps_right = np.full(len(person), np.nan)
        steps_right[rows] = (routes.places == truth).cumprod(axis=1).sum(axis=1)
        return pl.select(
            visit=queries.stop,
            person_id=histories.people.gather(person),
            place_id=histories.places["place_id"].gather(place[queries.stop]),
            start=pl.from_epoch(pl.Series(histories.track.arrived_s[queries.stop])),
            rank=pl.Series(ranking.find_ranks(place[queries.stop])).replace(np.inf, None),
            steps_right=pl.Series(steps_right, nan_to_null=True),
        )

    def _follow(self, histories: Histories, queries: Queries, first: Ranking | None) -> Ranking:
        if self.is_sampled and isinstance(self.model_, PlaceLSTM):
            return sample_routes(self.model_, histories, queries, self.steps, first)
        first = first or self.model_.rank(histories, queries)
        return search_routes(self.model_, histories, queries, first, self.steps)

    def _predict(self, histories: Histories, queries: Queries) -> pl.DataFrame:
        first = self.model_.rank(histories, queries)
        route, ranks = self._follow(histories, queries, first), first.places.shape[1]
        places, probabilities = (
            np.hstack([now, on[:, 1:]]) for now, on in zip(first, route, strict=True)
        )
        query, column = np.nonzero(places >= 0)
        named = histories.places[places[query, column]]
        return named.select(
            person_id=histories.people.gather(histories.person[queries.stop - 1][query]),
            step=np.maximum(column - ranks + 2, 1),
            rank=np.where(column < ranks, column + 1, 1),
            place_id="place_id",
            probability=probabilities[query, column],
            lon="lon",
            lat="lat",
            category="category",
        )


def search_routes(
    model: NextPlaceModel, histories: Histories, queries: Queries, first: Ranking, steps: int
) -> Ranking:
    """Return the likeliest route that starts at the best place of `first`, a column a step.

    A step's probability is that of the whole route up to it. A route that runs out ends in -1.
    """
    places, probabilities = first.places[:, None, :1], first.probabilities[:, None, :1]
    query = np.arange(len(places))[:, None]
    for _ in range(1, steps):
        owner, beam = np.nonzero(places[:, :, -1] >= 0)
        asked = queries.take(owner)._replace(ahead=places[owner, beam])
        ranking = model.rank(histories, asked)
        onward = np.full((*places.shape[:2], BEAM), -1)
        joint = np.zeros(onward.shape)
        onward[owner, beam] = ranking.places[:, :BEAM]
        joint[owner, beam] = ranking.probabilities[:, :BEAM] * probabilities[owner, beam, -1:]
        flat = joint.reshape(len(places), places.shape[1] * BEAM)
        kept, branch = np.divmod(np.argsort(-flat, axis=1, kind="stable")[:, :BEAM], BEAM)
        places = np.dstack([places[query, kept], onward[query, kept, branch]])
        probabilities = np.dstack([probabilities[query, kept], joint[query, kept, branch]])
    return Ranking(places[:, 0], probabilities[:, 0])


def sample_routes(
    model: PlaceLSTM,
    histories: Histories,
    queries: Queries,
    steps: int,
    first: Ranking | None = None,
) -> Ranking:
    """Draw a place, append it and slide the window; with `first`, start at its best place.

    A draw depends on the seed, the person and the visit, and not on who else is being scored.
    """
    person = histories.person[queries.stop - 1]
    asked = pl.DataFrame(
        {
            "person": histories.people.gather(person),
            "visit": queries.stop - histories.offsets[person],
        }
    )
    drawn: list[Ranking] = []
    for step in range(steps):
        key = pl.format(f"{{}} {{}} {step} {model.seed}", "person", "visit")
        uniform = asked.select(key=key).select(polars_hash.col("key").nchash.xxhash32() / 2**32)
        given = None if step else first
        drawn.append(given or model.draw(histories, queries, uniform["key"].to_numpy()))
        queries = queries.after(drawn[-1].places[:, 0])
    probabilities = np.column_stack([step.probabilities[:, 0] for step in drawn]).cumprod(axis=1)
    return Ranking(np.where(probabilities > 0, queries.ahead, -1), probabilities)
