"""`method = "auto"`: choosing a model on the last fifth of the visits that it may learn from."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from wayfolk.models.blending import choose_candidate
from wayfolk.models.next_location.baselines import MarkovChain
from wayfolk.models.next_location.histories import Histories, Queries
from wayfolk.models.next_location.lstm import PlaceLSTM
from wayfolk.models.next_location.ranker import CandidateRanker
from wayfolk.models.next_location.rankings import NextPlaceModel, Ranking, mix

RANKER, MARKOV, MOST_FREQUENT = "Candidate ranker", "Markov", "Most frequent place"
WEIGHTED_MARKOV = "Weighted Markov"
_HALVED, _FORTNIGHT_S = "Ranker with 50% most frequent place", 14 * 86_400
_FEWEST_QUERIES, _MOST_QUERIES = 30, 20_000
_NETWORK_SHARES = (0.1, 0.3)
COUNTING_BASELINES: dict[str, NextPlaceModel] = {
    MOST_FREQUENT: MarkovChain(order=0),
    MARKOV: MarkovChain(order=1),
    WEIGHTED_MARKOV: MarkovChain(order=5),
}


@dataclass(eq=False, repr=False)
class BlendedRanker(BaseEstimator):
    """The ranker's probabilities, with `share` of them given over to another model's."""

    ranker: CandidateRanker
    other: NextPlaceModel
    share: float

    def fit(self, histories: Histories) -> Self:
        """Fit both."""
        self.models_ = [clone(model).fit(histories) for model in (self.ranker, self.other)]
        self.population_ = self.models_[0].population_
        return self

    def rank(self, histories: Histories, queries: Queries) -> Ranking:
        """Rank the next places."""
        rankings = [model.rank(histories, queries) for model in self.models_]
        return _blend(histories, queries, rankings, self.share)


class Choice(NamedTuple):
    """The best model, unfitted, and every candidate's MRR on validation."""

    name: str
    model: NextPlaceModel
    validation: list[dict[str, Any]]


def choose_model(histories: Histories, window: int = 5, seed: int = 0) -> Choice:
    """Try the ranker, alone and with the network, and the counting baselines.

    The ranker stands unless another beats it by a standard error; the network, which slows scoring,
    needs two. On under a fortnight the ranker cannot tell a weekday's ways from chance, so it
    starts as half the most frequent place. With too few visits to judge by, the choice is Markov.
    """
    earlier = histories.earlier()
    histories = histories.renumber(earlier.places)
    queries = histories.ask_later().sample(_MOST_QUERIES, seed)
    if min(len(queries.stop), len(earlier.track.place) - len(earlier.people)) < _FEWEST_QUERIES:
        return Choice(MARKOV, MarkovChain(), [])
    ranker, network = CandidateRanker(seed=seed), PlaceLSTM(window, most_steps=400, seed=seed)
    models = {**COUNTING_BASELINES, RANKER: ranker}
    trials = {**models, RANKER: clone(ranker).set_params(most_queries=_MOST_QUERIES, epochs=5)}
    rankings = {
        name: clone(model).fit(earlier).rank(histories, queries) for name, model in trials.items()
    }
    learnt = clone(network).fit(earlier).rank(histories, queries)
    blends: dict[str, tuple[NextPlaceModel, Ranking, float]] = {
        f"Ranker with {share:.0%} LSTM": (network, learnt, share) for share in _NETWORK_SHARES
    }
    default = _HALVED if np.ptp(histories.track.arrived_s) < _FORTNIGHT_S else RANKER
    if default == _HALVED:
        blends[_HALVED] = models[MOST_FREQUENT], rankings[MOST_FREQUENT], 0.5
    for name, (other, ranking, share) in blends.items():
        models[name] = BlendedRanker(ranker, other, share)
        rankings[name] = _blend(histories, queries, [rankings[RANKER], ranking], share)
    answers = histories.track.place[queries.stop]
    scores = {name: 1 / ranking.find_ranks(answers) for name, ranking in rankings.items()}
    errors = {name: 2.0 for name, (other, _, _) in blends.items() if other is network}
    best = choose_candidate(scores, default, errors)
    validation = [{"name": name, "mrr": float(scores[name].mean())} for name in scores]
    return Choice(best, models[best], validation)


def _blend(
    histories: Histories, queries: Queries, rankings: list[Ranking], share: float
) -> Ranking:
    here = histories.windows(queries, 1)[:, 0]
    return mix(here, (1 - share, rankings[0]), (share, rankings[1]))
