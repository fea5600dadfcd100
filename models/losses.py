"""Each row's loss, and how sure a difference between two models' rows is."""

import numpy as np


def log_losses(classes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each row's log loss in nats, from a column for each class or from class 1's probability."""
    classes = np.asarray(classes, np.int64)
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    return -np.log(probabilities[np.arange(len(classes)), classes].clip(1e-12))


def logit_losses(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Each row's log loss, from the log odds of class 1."""
    return np.logaddexp(0, np.where(labels == 1, -logits, logits))


def sure_gain(gains: np.ndarray, errors: float = 1) -> float:
    """The mean of each row's gain over a baseline, less so many standard errors.

    A candidate clearly beats its baseline where this is above 0.
    """
    return float(gains.mean() - errors * gains.std() / np.sqrt(len(gains)))
