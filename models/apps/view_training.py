"""Many small networks as one set of stacked weights, so that a step trains them all at once.

Tensors are views × problems × …; a problem is one target in one fold. No gradient crosses from one
network to another, and Adam treats each weight alone, so each learns as it would by itself.
"""

from copy import deepcopy

import numpy as np
import pytorch_lightning as lightning
import torch
from torch import Tensor, nn
from torch.nn import functional

from wayfolk.models.apps.cotraining import Problems, Weights
from wayfolk.models.networks import fit_network, read_weights

LEARNING_RATE = 0.01
ACTIVATION = 0.2  # the mean activation that the KL penalty asks of a hidden unit
SPARSITY_WEIGHT = 0.02
CHECK_EVERY = 8
PATIENCE = 4  # checks
# How far to believe the two views together: 0.5 averages them, 1 takes them as independent.
BELIEFS = (0.15, 0.3, 0.5, 0.75, 1.0)


class BatchedNetworks(lightning.LightningModule):
    """Holds the weights, the two views, and for each step and problem the `rows` of its batch.

    A network's weights are kept as they were after its own number of `steps`.
    """

    views: Tensor
    present: Tensor
    rows: Tensor

    def __init__(
        self, weights: Weights, views: np.ndarray, rows: np.ndarray, steps: np.ndarray
    ) -> None:
        super().__init__()
        self.kept = nn.ParameterDict({name: torch.tensor(value) for name, value in weights.items()})
        self.layers = deepcopy(self.kept)
        for fixed in (self.kept, self.layers["units"], self.layers["classes"]):
            fixed.requires_grad_(False)
        self.steps = np.broadcast_to(steps, weights["units"].shape[:2])
        self.hold(views=np.nan_to_num(views), present=~np.isnan(views).any(axis=2), rows=rows)

    def hold(self, **arrays: np.ndarray) -> None:
        """Keep arrays as tensors that follow the module to its device."""
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(array)))

    def run(self) -> Weights:
        """Train with one `Trainer.fit`, and return the weights that were kept."""
        if steps := int(self.steps.max()):
            fit_network(self, range(steps))
        return read_weights(self.kept)

    def read_views(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Both views of `rows` (problems × batch), and who is present in each."""
        flat = rows.flatten()
        inputs = self.views.index_select(1, flat).unflatten(1, rows.shape)
        return inputs, self.present.index_select(1, flat).unflatten(1, rows.shape)

    def layer(self, name: str, inputs: Tensor) -> Tensor:
        weights, biases = self.layers[name].flatten(0, 1), self.layers[f"{name}_bias"].flatten(0, 1)
        return torch.baddbmm(biases, inputs.flatten(0, 1), weights).unflatten(0, inputs.shape[:2])

    def first_code(self, inputs: Tensor) -> Tensor:
        return self.layer("first", inputs).sigmoid()

    def second_code(self, first: Tensor) -> Tensor:
        return self.layer("second", first).sigmoid() * self.layers["units"]

    def keep(self, networks: Tensor) -> None:
        """Remember the present weights of `networks`, a mask of views × problems."""
        with torch.no_grad():
            for name, weights in self.layers.items():
                self.kept[name][networks] = weights[networks]

    def on_train_batch_end(self, outputs: object, batch: int, step: int) -> None:
        if (finished := self.steps == step + 1).any():
            self.keep(torch.from_numpy(finished))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.layers.parameters(), lr=LEARNING_RATE, fused=True)


class SparseAutoencoder(BatchedNetworks):
    """Trains the "first" layer, the "second" on the first's code, or the "whole" stack."""

    def __init__(
        self, weights: Weights, views: np.ndarray, rows: np.ndarray, steps: np.ndarray, stage: str
    ) -> None:
        super().__init__(weights, views, rows, steps)
        self.stage = stage

    def training_step(self, step: int) -> Tensor:
        inputs, present = self.read_views(self.rows[step])
        share = (present / present.sum(dim=-1, keepdim=True).clamp(min=1)).unsqueeze(-1)
        first = self.first_code(inputs)
        if self.stage == "first":
            return self._loss(self.layer("undo_first", first), inputs, first, share)
        first = first.detach() if self.stage == "second" else first
        second = self.second_code(first)
        undone = self.layer("undo_second", second)
        if self.stage == "second":
            return self._loss(undone, first, second, share)
        return self._loss(self.layer("undo_first", undone.sigmoid()), inputs, second, share)

    def _loss(self, logits: Tensor, wanted: Tensor, code: Tensor, share: Tensor) -> Tensor:
        error = ((logits.sigmoid() - wanted).square() * share).sum()
        mean = (code * share).sum(dim=-2).clamp(1e-4, 1 - 1e-4)
        # The KL divergence from ACTIVATION, less a constant.
        target = torch.full_like(mean, ACTIVATION)
        divergence = functional.binary_cross_entropy(mean, target, reduction="sum")
        return error + SPARSITY_WEIGHT * divergence


class ViewClassifier(BatchedNetworks):
    """Fine-tunes the stack and its output layer on labelled rows. `codes` is problems × people."""

    codes: Tensor

    def __init__(
        self,
        weights: Weights,
        views: np.ndarray,
        rows: np.ndarray,
        steps: np.ndarray,
        codes: np.ndarray,
    ) -> None:
        super().__init__(weights, views, rows, steps)
        self.hold(codes=codes)

    def classify(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The log probabilities of `rows` in each view, and who is present in each."""
        inputs, present = self.read_views(rows)
        logits = self.layer("output", self.second_code(self.first_code(inputs)))
        # Classes go before people, since torch's softmax is slow over a short last axis.
        return (logits + self.layers["classes"]).transpose(-1, -2).log_softmax(dim=-2), present

    def training_step(self, step: int) -> Tensor:
        logs, present = self.classify(self.rows[step])
        codes = self.codes.gather(1, self.rows[step])
        return -(pick(logs, codes) * (present & (codes >= 0))).mean(dim=-1).sum()


class CoTrainer(ViewClassifier):
    """Each round, each view labels the next batch of `pool` for the other, weighted by its
    probability. `thresholds`, one a problem, is the probability that a label must pass."""

    pool: Tensor
    thresholds: Tensor

    def start(self, pool: np.ndarray, thresholds: np.ndarray) -> "CoTrainer":
        """`pool` is rounds × problems × batch."""
        self.hold(pool=pool, thresholds=thresholds.astype(np.float32)[:, None, None])
        self.agreement: list[Tensor] = []
        return self

    def training_step(self, step: int) -> Tensor:
        logs, present = self.classify(self.pool[step])
        probabilities, in_both = logs.detach().exp(), present.all(dim=0)
        best = probabilities.max(dim=-2).indices
        agrees = (best[0] == best[1]) & in_both
        self.agreement.append(agrees.sum(dim=-1) / in_both.sum(dim=-1).clamp(min=1))
        pseudo_labels = self.weigh_pseudo_labels(probabilities * in_both[:, None]).flip(0)
        return super().training_step(step) - (pseudo_labels * logs).mean(dim=-1).sum()

    def weigh_pseudo_labels(self, probabilities: Tensor) -> Tensor:
        """The weight with which each person is offered to the other view as each class."""
        is_best = probabilities == probabilities.amax(dim=-2, keepdim=True)
        return probabilities * (is_best & (probabilities > self.thresholds))

    def read_agreement(self) -> np.ndarray:
        """Rounds × problems: the share of a round's people on whom the views agreed."""
        return torch.stack(self.agreement).cpu().numpy() if self.agreement else np.empty((0, 0))


def pick(logs: Tensor, codes: Tensor) -> Tensor:
    """From … × problems × classes × batch, each row's entry for its own class."""
    index = codes.clamp(min=0).unsqueeze(-2).expand(*logs.shape[:-2], 1, -1)
    return logs.gather(-2, index).squeeze(-2)


class EarlyStoppedClassifier(ViewClassifier):
    """Keeps, for each group of problems, the step with the lowest loss on their held-out rows.

    A group is one target's folds. They stop together, as one fold's few rows would stop by luck.
    """

    held_rows: Tensor
    held_codes: Tensor
    groups: Tensor
    priors: Tensor

    def validate_on(self, problems: Problems, groups: np.ndarray) -> None:
        self.hold(held_rows=problems.held_rows, held_codes=problems.held_codes)
        same_group = (groups[:, None] == groups).astype(np.float32)
        self.hold(groups=same_group, priors=problems.priors[..., None])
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


class BalancedCoTrainer(EarlyStoppedClassifier, CoTrainer):
    """A threshold is the share of a batch that gets no pseudo-label. The rest go to the people who
    are likeliest for each class, in the classes' proportions, so no class can take over."""

    def weigh_pseudo_labels(self, probabilities: Tensor) -> Tensor:
        batch, admitted = probabilities.shape[-1], 1 - self.thresholds
        places = torch.arange(batch, device=self.device)
        by_place = (admitted * self.priors * batch - places).clamp(0, 1).expand_as(probabilities)
        order = probabilities.argsort(dim=-1, descending=True, stable=True)
        return (
            torch.zeros_like(probabilities).scatter_(-1, order, by_place) * probabilities / admitted
        )
