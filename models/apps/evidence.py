"""Ridge regression on class contrasts, with every setting chosen by marginal likelihood.

Cross-validation is too noisy to tune on a hundred labels, and too slow on a hundred thousand. The
marginal likelihood uses every row, and costs one eigendecomposition for all penalties.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

# Prior variances of the signal in a contrast, when features and noise each have variance 1.
SIGNALS = np.geomspace(1e-4, 30, 26)
# Student's t on the log of the signal: a firm hint for few labels, which many labels overrule.
USUAL_SIGNAL, SPREAD, FREEDOM = 0.5, 0.6, 4
NAMED_CONTRASTS = 12  # unordered classes share the usual signal among at most this many contrasts
SLOPE_FIRMNESS = 20


class Spectrum(NamedTuple):
    """The eigendecomposition of XᵀX after X's columns were multiplied by `scales`."""

    values: np.ndarray
    axes: np.ndarray  # eigenvectors times `scales`: they apply to the unscaled columns

    @classmethod
    def of(cls, gram: np.ndarray, scales: np.ndarray) -> "Spectrum":
        values, vectors = np.linalg.eigh(gram * np.outer(scales, scales))
        kept = values > 1e-6
        return cls(values[kept], vectors[:, kept] * scales[:, None])


def list_contrasts(prior: np.ndarray, is_ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated scores of the classes with mean 0 and variance 1, and each one's usual signal.

    Ordered classes get polynomials, of which the first carry most: neighbouring age bands then
    learn from each other's people.
    """
    size, root = len(prior), np.sqrt(prior)[:, None]
    if is_ordered:
        waves = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, size), size - 1)
        return np.linalg.qr(root * waves)[0][:, 1:] / root, USUAL_SIGNAL / np.arange(1, size) ** 2
    variances, axes = np.linalg.eigh(np.diag(prior) - np.outer(prior, prior))
    variances, contrasts = variances[:0:-1], axes[:, :0:-1] / np.sqrt(variances[:0:-1])
    usual = USUAL_SIGNAL * variances / variances[:1] / min(size - 1, NAMED_CONTRASTS)
    return contrasts - prior @ contrasts, usual


def weigh_signals(
    spectrum: Spectrum, moments: np.ndarray, scores: np.ndarray, usual: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log evidence for a spectrum, and how far to trust each axis for each contrast.

    `moments` is Xᵀ`scores`. The second result, axes by contrasts, is the posterior mean of
    signal / (1 + signal × eigenvalue): ridge's 1 / (eigenvalue + penalty).
    """
    rows = len(scores) + 4  # four made-up rows keep the noise's variance near 1
    gains = SIGNALS[:, None] / (1 + SIGNALS[:, None] * spectrum.values)
    unexplained = np.square(scores).sum(axis=0) + 4 - gains @ np.square(spectrum.axes.T @ moments)
    complexity = np.log1p(SIGNALS[:, None] * spectrum.values).sum(axis=1, keepdims=True)
    surprise = np.square(np.log(SIGNALS[:, None] / usual) / SPREAD)
    plausibility = -(FREEDOM + 1) / 2 * np.log1p(surprise / FREEDOM)
    evidence = plausibility - (complexity + rows * np.log(unexplained.clip(1e-9))) / 2
    return logsumexp(evidence, axis=0).sum(), gains.T @ softmax(evidence, axis=0)


def solve(
    spectrum: Spectrum, gains: np.ndarray, design: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and each row's prediction had it been left out."""
    rotated = design @ spectrum.axes.astype(design.dtype)
    weights = gains * (rotated.T @ scores.astype(design.dtype))
    fitted = rotated @ weights.astype(design.dtype)
    leverage = (np.square(rotated) @ gains.astype(design.dtype)).clip(max=0.99)
    return spectrum.axes @ weights, (fitted - leverage * scores) / (1 - leverage)


def calibrate(
    left_out: np.ndarray, codes: np.ndarray, contrasts: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts that turn predicted contrasts into logits.

    The slopes are drawn towards 1 / residual variance, which is exact for Gaussian classes.
    """
    rows, size, firmness = len(codes), len(prior), SLOPE_FIRMNESS
    expected = 1 / (1 - np.square(left_out).mean(axis=0)).clip(0.2)
    counts = np.eye(size)[codes] + 1 / rows

    def loss(state: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = np.split(state, [size - 1])
        logs = log_softmax(intercepts + (left_out * slopes) @ contrasts.T, axis=1)
        errors, gaps = np.exp(logs) * (1 + size / rows) - counts, slopes - expected
        by_slope = (errors @ contrasts * left_out).sum(axis=0) + firmness * gaps
        total = firmness * gaps @ gaps / 2 - (logs * counts).sum()
        return total / rows, np.r_[by_slope, errors.sum(axis=0)] / rows

    state = minimize(loss, np.r_[expected, np.log(prior)], jac=True, method="L-BFGS-B").x
    return state[: size - 1], state[size - 1 :]
