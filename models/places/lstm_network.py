"""The paper's network: an embedding, an LSTM and a softmax over places."""

from typing import Any

import pytorch_lightning as lightning
import torch
from torch import nn

from wayfolk.models.places.schedule import one_cycle

_EMBEDDING, _HIDDEN = 64, 64
_WHOLE_SOFTMAX = 5000  # past this many places, rare ones share a branch of an adaptive softmax


class PlaceNetwork(lightning.LightningModule):
    """Places go in numbered from 1 by falling frequency, 0 for none, and come out from 0."""

    def __init__(self, places: int, steps: int = 0) -> None:
        super().__init__()
        self.steps = steps
        self.embedding = nn.Embedding(places + 1, _EMBEDDING, padding_idx=0)
        self.lstm = nn.LSTM(_EMBEDDING, _HIDDEN, batch_first=True)
        self.forget = nn.Dropout(0.3)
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
        return nn.functional.nll_loss(self(windows), answers)

    def configure_optimizers(self) -> Any:
        return one_cycle(self, rate=0.02, decay=0.1, steps=self.steps)

    def _read(self, windows: torch.Tensor) -> torch.Tensor:
        return self.forget(self.lstm(self.forget(self.embedding(windows)))[0][:, -1])
