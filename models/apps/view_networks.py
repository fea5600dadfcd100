"""The co-training networks as arrays: their shape, their batches, and prediction without torch."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax

from wayfolk.models.apps.labels import HIDDEN, UNLABELLED, Labels

Weights = dict[str, np.ndarray]  # each is views × problems × …

BATCH = 64
NO_CLASS = -1e4  # the logit of an output that only pads a network to the widest
MAX_ROUNDS = 500


def count_units(inputs: int, classes: int) -> tuple[int, int]:
    """The paper's sizes of the two hidden layers.

    >>> count_units(38, 2), count_units(38, 5)
    ((77, 17), (77, 20))
    """
    m, c = 2 * inputs + 1, classes
    return m, round(sqrt(0.43 * m * c + 0.12 * c**2 + 2.54 * m + 0.77 * c + 0.35) + 0.51)


def draw_weights(inputs: int, classes: np.ndarray, rng: np.random.Generator) -> Weights:
    """Untrained networks for problems with these numbers of classes, padded to one shape."""
    first = count_units(inputs, 2)[0]
    seconds = np.array([count_units(inputs, count)[1] for count in classes])
    second, outputs = seconds.max(), classes.max()
    shapes = {
        "first": (inputs, first),
        "second": (first, second),
        "output": (second, outputs),
        "undo_first": (first, inputs),
        "undo_second": (second, first),
    }
    weights: Weights = {}
    for name, shape in shapes.items():
        reach = 0 if name == "output" else sqrt(6 / sum(shape))
        weights[name] = rng.uniform(-reach, reach, (2, len(classes), *shape))
        weights[f"{name}_bias"] = np.zeros((2, len(classes), 1, shape[1]))
    weights["units"] = np.tile(np.arange(second) < seconds[:, None, None], (2, 1, 1, 1))
    is_class = np.tile(np.arange(outputs) < classes[:, None, None], (2, 1, 1, 1))
    weights["classes"] = np.where(is_class, 0, NO_CLASS)
    return {name: value.astype(np.float32) for name, value in weights.items()}


def take(weights: Weights, problems: np.ndarray) -> Weights:
    """Copies of the networks of `problems`, in that order."""
    return {name: value[:, problems] for name, value in weights.items()}


def draw_batches(pools: list[np.ndarray], steps: int, rng: np.random.Generator) -> np.ndarray:
    """Steps × problems × batch: each pool shuffled, and begun again when it is used up."""
    batches = [np.resize(rng.permutation(pool), (steps, BATCH)) for pool in pools]
    return np.stack(batches, axis=1)


def classify(weights: Weights, problem: int, views: np.ndarray, classes: int) -> np.ndarray:
    """Views × people × classes of log probabilities; NaN for a person missing from a view."""

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights[name][:, problem] + weights[f"{name}_bias"][:, problem]

    code = expit(layer("second", expit(layer("first", views)))) * weights["units"][:, problem]
    return log_softmax(layer("output", code)[..., :classes].astype(np.float64), axis=-1)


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
        batches = np.array([ceil(len(pool) / BATCH) for pool in pools])
        return draw_batches(pools, rounds, rng), batches


def pretrain(
    views: np.ndarray, problems: Problems, steps: np.ndarray, rng: np.random.Generator
) -> Weights:
    """Train the autoencoders layer by layer and then whole. `steps` is views × problems.

    They learn from the people who have no label at all, so a target's folds share theirs. Where
    such people are too few, each learns from everyone who is not hidden from it.
    """
    from wayfolk.models.apps.view_training import SparseAutoencoder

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
