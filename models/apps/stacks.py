"""The shape of the co-training networks, their weights as arrays, and prediction with those."""

from math import sqrt

import numpy as np
from scipy.special import expit, log_softmax

Weights = dict[str, np.ndarray]  # each is views × problems × …

BATCH = 64
NO_CLASS = -1e4  # the logit of an output that only pads a network to the widest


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
        reach = sqrt(6 / sum(shape)) * (name != "output")
        weights[name] = rng.uniform(-reach, reach, (2, len(classes), *shape))
        weights[f"{name}_bias"] = np.zeros((2, len(classes), 1, shape[1]))
    weights["units"] = np.tile(np.arange(second) < seconds[:, None, None], (2, 1, 1, 1))
    weights["classes"] = (
        np.tile(np.arange(outputs) >= classes[:, None, None], (2, 1, 1, 1)) * NO_CLASS
    )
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
