"""A Bayesian linear classifier on the app embedding, the basic features and the other columns."""

from itertools import product

import numpy as np
from scipy.special import softmax

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions
from wayfolk.models.apps.evidence import Spectrum, calibrate, list_contrasts, solve, weigh_signals
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels

# The settings that are averaged by their evidence.
LENGTH_POWERS = (0, 0.6)  # whether a person with twice the apps says the same, or says it louder
TILTS = (0.1, 0.7)  # how much more the leading axes of the embedding are expected to matter
SIDE_WEIGHTS = (0.25, 0.7)  # of the basic features and of the other columns, against the apps


class EmbeddingClassifier(Candidate):
    """Ridge regression on class contrasts, calibrated on its exact leave-one-out predictions.

    The parts of the features in `ablated` are left out.
    """

    def __init__(self, ablated: tuple[str, ...] = (), seed: int = 0) -> None:
        self.ablated = ablated
        self.seed = seed

    def fit_left_out(self, features: AppFeatures, labels: Labels) -> dict[str, np.ndarray]:
        """Fit, and return each target's logits, for which labelled rows were left out in turn."""
        self._note_targets(labels)
        features = features.without(*self.ablated)
        self.weights_, self.intercepts_, left_out = {}, {}, {}
        for target in labels.codes:
            rows, codes = labels.known(target)
            fitted = fit_target(
                features[rows], codes, labels.prior(target), target in labels.ordered
            )
            self.weights_[target], self.intercepts_[target], left_out[target] = fitted
        logits = self.find_logits(features)
        for target in labels.codes:
            logits[target][labels.known(target)[0]] = left_out[target]
        return logits

    def find_logits(self, features: AppFeatures) -> dict[str, np.ndarray]:
        designs = list_designs(features.without(*self.ablated))
        return {
            target: self.intercepts_[target] + sum(map(np.matmul, designs, weights))
            for target, weights in self.weights_.items()
        }

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        logits, rows = self.fit_left_out(features, labels), np.concatenate(folds)
        return {MODEL: {target: softmax(logits[target][rows], axis=1) for target in logits}}

    def _predict(self, features: AppFeatures) -> Predictions:
        logits = self.find_logits(features)
        return {MODEL: {target: softmax(logits[target], axis=1) for target in logits}}


def list_designs(features: AppFeatures) -> list[np.ndarray]:
    """The design matrix for each of `LENGTH_POWERS`."""
    sides = [features.activity, features.profile]
    return [
        np.hstack([features.embedding * features.lengths**power, *sides]) for power in LENGTH_POWERS
    ]


def list_scales(features: AppFeatures, variances: np.ndarray) -> list[np.ndarray]:
    """Ways to weigh a design's columns, each of which gives them a total variance of 1."""

    def unit(scales: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return scales / np.sqrt((scales**2 @ variances).clip(1e-9))

    ends = np.cumsum([features.embedding.shape[1], features.activity.shape[1]])
    apps, *sides = np.split(variances, ends)
    # A side of one column does not deserve the weight of a side of many.
    side = np.concatenate([np.full(len(part), (len(part) + 3) ** -0.5) for part in sides])
    return [
        unit(np.r_[unit(apps ** (tilt / 2), apps), weight * side], variances)
        for tilt, weight in product(TILTS, SIDE_WEIGHTS)
    ]


def fit_target(
    features: AppFeatures, codes: np.ndarray, prior: np.ndarray, is_ordered: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (designs by columns by classes), intercepts, and leave-one-out logits."""
    designs = list_designs(features)
    weights = np.zeros((len(designs), designs[0].shape[1], len(prior) - 1))
    contrasts, usual = list_contrasts(prior, is_ordered)
    if len(codes) < 2:
        return weights @ contrasts.T, np.log(prior), np.tile(np.log(prior), (len(codes), 1))
    scores = contrasts[codes] - contrasts[codes].mean(axis=0)
    means = np.array([design.mean(axis=0, dtype=np.float64) for design in designs])
    settings = []
    for position, design in enumerate(designs):
        design -= means[position]
        gram, moments = (design.T @ design).astype(np.float64), design.T @ scores
        for scales in list_scales(features, gram.diagonal() / len(codes)):
            spectrum = Spectrum.of(gram, scales)
            settings.append((*weigh_signals(spectrum, moments, scores, usual), spectrum, position))

    shares = softmax([evidence for evidence, *_ in settings])
    shares = np.where(shares < 0.02, 0, shares) / shares[shares >= 0.02].sum()
    left_out = np.zeros_like(scores)
    for share, (_, gains, spectrum, position) in zip(shares, settings, strict=True):
        if share:
            coefficients, predicted = solve(spectrum, gains, designs[position], scores)
            weights[position] += share * coefficients
            left_out += share * predicted
    slopes, intercepts = calibrate(left_out, codes, contrasts, prior)
    to_logits = slopes[:, None] * contrasts.T
    weights = weights @ to_logits
    return (
        weights,
        intercepts - np.einsum("dc,dck->k", means, weights),
        intercepts + left_out @ to_logits,
    )
