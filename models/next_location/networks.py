"""The two next-place networks in torch, which is imported only when one of them is needed."""

from typing import Any

import numpy as np
import pytorch_lightning as lightning
import torch
from torch import nn
from torch.nn.functional import dropout, nll_loss

from wayfolk.models.networks import fit_network, one_cycle, read_weights, seeded, shuffled_batches
from wayfolk.models.next_location.ranker import WAITS, Candidates

_EMBEDDING, _HIDDEN = 64, 64
_WHOLE_SOFTMAX = 5000  # past this many places, rare ones share a branch of an adaptive softmax
_BATCH, _FEWEST_STEPS, _MOST_STEPS = 128, 100, 4000


class PlaceNetwork(lightning.LightningModule):
    """Places go in numbered from 1 by falling frequency, 0 for none, and come out from 0."""

    def __init__(self, places: int, steps: int = 0) -> None:
        super().__init__()
        self.steps = steps
        self.embedding = nn.Embedding(places + 1, _EMBEDDING, padding_idx=0)
        self.lstm = nn.LSTM(_EMBEDDING, _HIDDEN, batch_first=True)
        self.dropout = nn.Dropout(0.3)
        cutoffs = [cutoff for cutoff in (2000, 20_000) if cutoff < places]
        self.softmax: nn.Module = (
            nn.Linear(_HIDDEN, places)
            if places <= _WHOLE_SOFTMAX
            else nn.AdaptiveLogSoftmaxWithLoss(_HIDDEN, places, cutoffs, div_value=2)
        )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """Return the log probability of every place after each window."""
        state = self._read(windows)
        if isinstance(self.softmax, nn.AdaptiveLogSoftmaxWithLoss):
            return self.softmax.log_prob(state)
        return self.softmax(state).log_softmax(dim=1)

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        """Cross-entropy of the place that came next."""
        windows, answers = batch
        if isinstance(self.softmax, nn.AdaptiveLogSoftmaxWithLoss):
            return self.softmax(self._read(windows), answers).loss
        return nll_loss(self(windows), answers)

    def configure_optimizers(self) -> Any:
        return one_cycle(self, rate=0.02, decay=0.1, steps=self.steps)

    def _read(self, windows: torch.Tensor) -> torch.Tensor:
        return self.dropout(self.lstm(self.dropout(self.embedding(windows)))[0][:, -1])


class Scorer(lightning.LightningModule):
    """Two hidden layers over a candidate and its query, beside a linear term."""

    def __init__(self, candidates: Candidates, steps: int) -> None:
        super().__init__()
        self.steps = steps
        for name, rows in (("feature", candidates.features), ("context", candidates.context)):
            sample = rows[:: len(rows) // 50_000 + 1].astype(np.float32)
            self.register_buffer(f"{name}_mean", torch.tensor(sample.mean(axis=0)))
            bounds = np.quantile(sample, [0.001, 0.999], axis=0).astype(np.float32)
            self.register_buffer(f"{name}_bounds", torch.tensor(bounds))
            self.register_buffer(f"{name}_spread", torch.tensor(_spread(sample)))
        features, context = candidates.features.shape[1], candidates.context.shape[1]
        self.candidate, self.context = nn.Linear(features, _HIDDEN), nn.Linear(context, _HIDDEN)
        self.deeper, self.score = nn.Linear(_HIDDEN, _HIDDEN // 2), nn.Linear(_HIDDEN // 2, WAITS)
        self.direct, self.elsewhere = nn.Linear(features, 1), nn.Linear(context, WAITS)

    def forward(
        self, is_there: torch.Tensor, features: torch.Tensor, context: torch.Tensor
    ) -> torch.Tensor:
        """Return scores by query, place and wait. The last place is any that is no candidate."""
        features, context = self._scale("feature", features), self._scale("context", context)
        query = is_there.nonzero()[:, 0]
        kept = dropout(features.new_ones(len(context), features.shape[1]), 0.1, self.training)
        features = features * kept.index_select(0, query)
        about = self.context(dropout(context, 0.3, self.training)).index_select(0, query)
        hidden = self.deeper((self.candidate(features) + about).relu()).relu()
        found = self.score(hidden) + self.direct(features)
        scores = found.new_full((*is_there.shape, WAITS), -torch.inf)
        scores = scores.masked_scatter(is_there[..., None], found)
        return torch.cat([scores, self.elsewhere(context)[:, None]], dim=1)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        """The mean of two cross-entropies: of the next place, and of that place with its wait."""
        scores, (place, wait) = self(*batch[:-1]), batch[-1].T
        query = torch.arange(len(scores), device=scores.device)
        there = scores.flatten(1).log_softmax(dim=1).view_as(scores)[query, place]
        return -(there.logsumexp(dim=1) + there[query, wait]).mean() / 2

    def _scale(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        """Clipped to what training saw, since a history may grow far longer than it was then."""
        clipped = rows.float().clamp(*self.get_buffer(f"{name}_bounds"))
        return (clipped - self.get_buffer(f"{name}_mean")) / self.get_buffer(f"{name}_spread")

    def configure_optimizers(self) -> Any:
        return one_cycle(self, rate=0.008, decay=0.3, steps=self.steps)


def train_scorer(
    candidates: Candidates, answers: np.ndarray, epochs: int, seed: int
) -> dict[str, np.ndarray]:
    """Train on each query's candidates, and its answer's column and wait; return the weights."""
    is_there = candidates.places >= 0
    firsts = np.append(0, is_there.sum(axis=1).cumsum())

    def gather(rows: np.ndarray) -> list[torch.Tensor]:
        own = (firsts[rows, None] + np.arange(is_there.shape[1]))[is_there[rows]]
        parts = is_there[rows], candidates.features[own], candidates.context[rows], answers[rows]
        return [torch.from_numpy(part) for part in parts]

    steps = min(max(epochs * len(answers) // _BATCH, _FEWEST_STEPS), _MOST_STEPS)
    with seeded(seed):
        scorer = Scorer(candidates, steps)
        fit_network(scorer, map(gather, shuffled_batches(len(answers), _BATCH, steps, seed)))
    return read_weights(scorer)


def _spread(sample: np.ndarray) -> np.ndarray:
    """Infinite for a column that never varies, which then stays 0 whatever scoring brings."""
    spread = sample.std(axis=0, dtype=np.float64)
    return np.where(spread > 1e-4, np.maximum(spread, 0.05), np.inf).astype(np.float32)
