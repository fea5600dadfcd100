"""Training a bank as `auto` does: stopped on held-out labels, with balanced pseudo-labels."""

import numpy as np
import torch
from torch import Tensor

from wayfolk.models.apps.bank import CoTrainer, ViewClassifier, pick

CHECK_EVERY = 8
PATIENCE = 4  # checks
# How far to believe the two views together: 0.5 averages them, 1 takes them as independent.
BELIEFS = (0.15, 0.3, 0.5, 0.75, 1.0)


class StoppedClassifier(ViewClassifier):
    """Keeps, for each group of problems, the step with the lowest loss on their held-out rows.

    A group is one target's folds. They stop together, as one fold's few rows would stop by luck.
    """

    held_rows: Tensor
    held_codes: Tensor
    groups: Tensor
    priors: Tensor

    def watch(
        self, rows: np.ndarray, codes: np.ndarray, groups: np.ndarray, priors: np.ndarray
    ) -> None:
        """`rows` and `codes` are problems × held-out people, padded with the code -1."""
        same_group = (groups[:, None] == groups).astype(np.float32)
        self.hold(held_rows=rows, held_codes=codes, groups=same_group, priors=priors[..., None])
        self.losses, self.beliefs = np.full(len(groups), np.inf), np.full(len(groups), BELIEFS[0])
        self.best_steps = np.zeros(len(groups), dtype=np.int64)

    def on_train_batch_end(self, outputs: object, batch: int, step: int) -> None:
        if (step + 1) % CHECK_EVERY:
            return
        losses = self._validate()
        better = losses.min(axis=0) < self.losses
        self.losses[better], self.best_steps[better] = losses.min(axis=0)[better], step + 1
        self.beliefs[better] = np.array(BELIEFS)[losses.argmin(axis=0)][better]
        self.keep(torch.from_numpy(np.array([better, better])))
        self.trainer.should_stop = bool(step + 1 - self.best_steps.max() >= PATIENCE * CHECK_EVERY)

    @torch.no_grad()
    def _validate(self) -> np.ndarray:
        logs, present = self.classify(self.held_rows)
        prior = self.priors.clamp(min=1e-30).log()
        evidence = ((logs - prior) * present.unsqueeze(-2)).sum(dim=0)
        pooled = torch.stack([prior + belief * evidence for belief in BELIEFS]).log_softmax(dim=-2)
        losses = -(pick(pooled, self.held_codes) * (self.held_codes >= 0)).sum(dim=-1)
        return (losses @ self.groups).cpu().numpy()


class BalancedCoTrainer(StoppedClassifier, CoTrainer):
    """A threshold is the share of a batch that gets no pseudo-label. The rest go to the people who
    are likeliest for each class, in the classes' proportions, so no class can take over."""

    def admit(self, chances: Tensor) -> Tensor:
        batch, admitted = chances.shape[-1], 1 - self.thresholds
        places = torch.arange(batch, device=self.device)
        by_place = (admitted * self.priors * batch - places).clamp(0, 1).expand_as(chances)
        order = chances.argsort(dim=-1, descending=True, stable=True)
        return torch.zeros_like(chances).scatter_(-1, order, by_place) * chances / admitted
