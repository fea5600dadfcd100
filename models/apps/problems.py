"""Laying out targets and folds as the problems of one bank, and the stages that train it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wayfolk.models.apps.labels import HIDDEN, UNLABELLED, Labels
from wayfolk.models.apps.stacks import BATCH, Weights, draw_batches, draw_weights, take

MAX_ROUNDS = 500


@dataclass(frozen=True)
class Problems:
    """A pair of networks for each target and fold. A fold's people are hidden from its networks:
    they are neither learnt from nor given pseudo-labels."""

    codes: np.ndarray  # problems × people
    targets: np.ndarray  # the position of each problem's target
    folds: np.ndarray  # the position of each problem's fold
    priors: np.ndarray  # problems × classes, padded with 0

    @classmethod
    def of(cls, labels: Labels, folds: list[np.ndarray]) -> Self:
        hidden, width = [labels.without(fold, HIDDEN) for fold in folds], max(labels.sizes.values())
        pairs = [(target, fold) for target in labels.codes for fold in hidden]
        priors = [np.pad(fold.prior(name), (0, width - labels.sizes[name])) for name, fold in pairs]
        targets, positions = np.divmod(np.arange(len(pairs)), len(folds))
        codes = np.array([fold.codes[target] for target, fold in pairs], dtype=np.int64)
        return cls(codes, targets, positions, np.array(priors, dtype=np.float32))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        parts = self.codes, self.targets, self.folds, self.priors
        return type(self)(*(part[chosen] for part in parts))

    @property
    def classes(self) -> np.ndarray:
        return (self.priors > 0).sum(axis=1)

    def draw_labelled(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        return draw_batches([np.flatnonzero(codes >= 0) for codes in self.codes], steps, rng)

    def draw_pool(self, rounds: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Batches of unlabelled people, and after how many each problem's pool is used up."""
        pools = [np.flatnonzero(codes == UNLABELLED) for codes in self.codes]
        return draw_batches(pools, rounds, rng), np.array(
            [-(-len(pool) // BATCH) for pool in pools]
        )


def pretrain(
    views: np.ndarray, problems: Problems, steps: np.ndarray, rng: np.random.Generator
) -> Weights:
    """Train the autoencoders layer by layer and then whole. `steps` is views × problems.

    They learn from the people who have no label at all, so a target's folds share theirs. Where
    such people are too few, each learns from everyone who is not hidden from it.
    """
    from wayfolk.models.apps.bank import SparseAutoencoder

    unlabelled = np.flatnonzero((problems.codes == UNLABELLED).all(axis=0))
    if len(unlabelled) >= BATCH:
        _, distinct, copies = np.unique(problems.targets, return_index=True, return_inverse=True)
        pools = [unlabelled] * len(distinct)
    else:
        distinct = copies = np.arange(len(problems))
        pools = [np.flatnonzero(codes != HIDDEN) for codes in problems.codes]
    weights = draw_weights(views.shape[2], problems.classes[distinct], rng)
    for stage in ("first", "second", "whole"):
        rows = draw_batches(pools, steps.max(), rng)
        weights = SparseAutoencoder(weights, views, rows, steps[:, distinct], stage).run()
    weights = take(weights, copies)
    weights["output_bias"][:] = np.log(problems.priors.clip(1e-30))[:, None]
    return weights


def for_prediction(weights: Weights) -> Weights:
    """Leave out the decoders."""
    return {name: value for name, value in weights.items() if not name.startswith("undo")}
