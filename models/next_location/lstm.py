"""The paper's model: the next place from a sliding window of places, whoever the person is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from wayfolk.models.next_location.histories import Histories, Queries
from wayfolk.models.next_location.population import Population, pick
from wayfolk.models.next_location.rankings import RANKS, Ranking, keep_best

_BATCH, _FEWEST_STEPS = 256, 200
_CELLS = 4_000_000  # the most probabilities held at once


@dataclass(eq=False, repr=False)
class PlaceLSTM(BaseEstimator):
    """An embedding and LSTM on windows of `window` places, with step 1.

    It names only places that training saw. A short history is padded, and so is an unseen place.
    """

    window: int = 5
    epochs: int = 8
    most_steps: int = 10_000
    seed: int = 0

    def fit(self, histories: Histories) -> Self:
        """Number the places by falling frequency, and train on every window."""
        import torch

        from wayfolk.models.networks import fit_network, read_weights, seeded, shuffled_batches
        from wayfolk.models.next_location.networks import PlaceNetwork

        self.population_ = Population().fit(histories)
        self.by_frequency_ = np.argsort(-self.population_.visits_, kind="stable")
        queries = histories.ask_later(0)
        windows = torch.from_numpy(self._number(histories.windows(queries, self.window)))
        answers = torch.from_numpy(self._number(histories.track.place[queries.stop]) - 1)
        steps = min(max(self.epochs * len(answers) // _BATCH, _FEWEST_STEPS), self.most_steps)
        with seeded(self.seed):
            network = PlaceNetwork(len(self.by_frequency_), steps)
            if len(answers):
                batches = shuffled_batches(len(answers), _BATCH, steps, self.seed)
                fit_network(network, ((windows[rows], answers[rows]) for rows in batches))
        self.weights_ = read_weights(network)
        return self

    def rank(self, histories: Histories, queries: Queries) -> Ranking:
        """Rank the next places."""

        def best(probabilities: np.ndarray, _: slice) -> np.ndarray:
            most = min(RANKS, probabilities.shape[1])
            return np.sort(np.argpartition(probabilities, -most, axis=1)[:, -most:], axis=1)

        return keep_best(*self._choose(histories, queries, best))

    def draw(self, histories: Histories, queries: Queries, uniform: np.ndarray) -> Ranking:
        """Sample one next place for each query, by its number in `uniform` from 0 to 1."""

        def drawn(probabilities: np.ndarray, rows: slice) -> np.ndarray:
            total = probabilities.cumsum(axis=1)
            return (total > uniform[rows, None] * total[:, -1:]).argmax(axis=1, keepdims=True)

        return self._choose(histories, queries, drawn)

    def _number(self, places: np.ndarray) -> np.ndarray:
        return pick(np.argsort(self.by_frequency_) + 1, places)

    def _choose(
        self,
        histories: Histories,
        queries: Queries,
        choose: Callable[[np.ndarray, slice], np.ndarray],
    ) -> Ranking:
        """Apply `choose` to the probabilities of all places but the present one, in batches."""
        import torch

        from wayfolk.models.networks import seeded, write_weights
        from wayfolk.models.next_location.networks import PlaceNetwork

        windows = self._number(histories.windows(queries, self.window))
        size, columns, shares = max(_CELLS // len(self.by_frequency_), 1), [], []
        with seeded(self.seed), torch.no_grad():
            network = PlaceNetwork(len(self.by_frequency_)).eval()
            write_weights(network, self.weights_)
            for at in range(0, max(len(windows), 1), size):
                rows = slice(at, at + size)
                probabilities = network(torch.from_numpy(windows[rows])).exp().numpy()
                known = np.flatnonzero(windows[rows, -1])
                probabilities[known, windows[rows][known, -1] - 1] = 0
                columns.append(choose(probabilities, rows))
                total = probabilities.sum(axis=1, keepdims=True).clip(1e-30)
                shares.append(np.take_along_axis(probabilities, columns[-1], 1) / total)
        chosen = np.concatenate(shares).astype(np.float64)
        places = self.by_frequency_[np.concatenate(columns)]
        return Ranking(np.where(chosen > 0, places, -1), chosen)
