"""A Bayesian linear classifier on the app embedding and the other features, and trees on top.

It is ridge regression on class contrasts, with every setting chosen by marginal likelihood.
Cross-validation is too noisy to tune on a hundred labels, and too slow on a hundred thousand. The
marginal likelihood uses every row, and costs one eigendecomposition for all penalties.
The same model tells whether more labels would pay, and whose would help most.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import lightgbm
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures, Preferences
from wayfolk.models.apps.labels import UNLABELLED, Labels
from wayfolk.models.boosting import boosting_settings
from wayfolk.models.losses import log_losses
from wayfolk.models.trees import predict_raw

# Prior variances of the signal in a contrast, when features and noise each have variance 1.
SIGNALS = np.geomspace(1e-4, 30, 26)
# Student's t on the log of the signal: a firm hint for few labels, which many labels overrule.
USUAL_SIGNAL, SPREAD, FREEDOM = 0.5, 0.6, 4
NAMED_CONTRASTS = 12  # unordered classes share the usual signal among at most this many contrasts
SLOPE_FIRMNESS = 20
# The settings that are averaged by their evidence.
LENGTH_POWERS = (0, 0.6)  # whether a person with twice the apps says the same, or says it louder
TILTS = (0.1, 0.7)  # how much more the leading axes of the embedding are expected to matter
SIDE_WEIGHTS = (0.25, 0.7)  # of the basic features and of the other columns, against the apps

LINEAR = "Linear model on app embeddings"
BOOSTED = "Trees on top of the linear model"
MIN_LABELS = 1000  # for trees
TREE_CONTRASTS = 3
EMBEDDING_AXES = 24  # that the trees see
SHARES = (0.125, 0.25, 0.5, 1.0)  # of the labels, for the learning curve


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


@dataclass(eq=False, repr=False)
class EmbeddingClassifier(TargetsClassifier):
    """Ridge regression on class contrasts, calibrated on its exact leave-one-out predictions.

    The parts of the features in `ablated` are left out.

    >>> X = np.arange(40.0)[:, None]
    >>> EmbeddingClassifier().fit(X, np.arange(40) // 20).predict([[2], [38]])
    array([0, 1])
    """

    ablated: tuple[str, ...] = ()

    def fit_left_out(self, features: AppFeatures, labels: Labels) -> dict[str, np.ndarray]:
        """Fit, and return each target's logits, for which labelled rows were left out in turn."""
        self._note_targets(labels)
        left_out = self._fit_targets(features, labels)
        logits = self.find_logits(features)
        for target in labels.codes:
            logits[target][labels.known(target)[0]] = left_out[target]
        return logits

    def find_logits(self, features: AppFeatures) -> dict[str, np.ndarray]:
        features, weights = features.without(*self.ablated), list(self.weights_.values())
        # As `list_designs` times the weights, without a copy of the columns for each design.
        apps, sides = np.split(
            np.concatenate(weights, axis=2), [features.embedding.shape[1]], axis=1
        )
        logits = np.hstack([features.activity, features.profile], dtype=float) @ sides.sum(axis=0)
        embedding = features.embedding.astype(float)
        for power, own in zip(LENGTH_POWERS, apps, strict=True):
            logits += embedding @ own * features.lengths**power
        each = np.hsplit(logits, np.cumsum([one.shape[2] for one in weights[:-1]], dtype=int))
        return {t: self.intercepts_[t] + one for t, one in zip(self.weights_, each, strict=True)}

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        self._fit_targets(features, labels)

    def _fit_targets(self, features: AppFeatures, labels: Labels) -> dict[str, np.ndarray]:
        """Return the leave-one-out logits. Targets that the same people have share the work."""
        features, designs = features.without(*self.ablated), dict[bytes, Designs]()
        self.weights_, self.intercepts_, left_out = {}, {}, {}
        for target in labels.codes:
            (rows, codes), prior = labels.known(target), labels.prior(target)
            if (people := rows.tobytes()) not in designs:
                designs = {people: Designs(features[rows])}
            fitted = fit_target(designs[people], codes, prior, target in labels.ordered)
            self.weights_[target], self.intercepts_[target], left_out[target] = fitted
        return left_out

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


class Designs:
    """The centred design `matrices` of some people, and the `spectra` of every setting."""

    def __init__(self, features: AppFeatures) -> None:
        self.matrices, self.spectra = list_designs(features), list[tuple[int, Spectrum]]()
        if len(features) < 2:
            return
        self.means = np.array([design.mean(axis=0, dtype=np.float64) for design in self.matrices])
        for position, design in enumerate(self.matrices):
            design -= self.means[position]
            gram = (design.T @ design).astype(np.float64)
            for scales in list_scales(features, gram.diagonal() / len(features)):
                self.spectra.append((position, Spectrum.of(gram, scales)))


def fit_target(
    designs: Designs, codes: np.ndarray, prior: np.ndarray, is_ordered: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (designs by columns by classes), intercepts, and leave-one-out logits."""
    matrices = designs.matrices
    weights = np.zeros((len(matrices), matrices[0].shape[1], len(prior) - 1))
    contrasts, usual = list_contrasts(prior, is_ordered)
    if len(codes) < 2:
        return weights @ contrasts.T, np.log(prior), np.tile(np.log(prior), (len(codes), 1))
    scores = contrasts[codes] - contrasts[codes].mean(axis=0)
    moments = [design.T @ scores.astype(design.dtype) for design in matrices]
    settings = [
        (*weigh_signals(spectrum, moments[position], scores, usual), spectrum, position)
        for position, spectrum in designs.spectra
    ]
    shares = softmax([evidence for evidence, *_ in settings])
    shares = np.where(shares < 0.02, 0, shares) / shares[shares >= 0.02].sum()
    left_out = np.zeros_like(scores)
    for share, (_, gains, spectrum, position) in zip(shares, settings, strict=True):
        if share:
            coefficients, predicted = solve(spectrum, gains, matrices[position], scores)
            weights[position] += share * coefficients
            left_out += share * predicted
    slopes, intercepts = calibrate(left_out, codes, contrasts, prior)
    to_logits = slopes[:, None] * contrasts.T
    weights, logits = weights @ to_logits, intercepts + left_out @ to_logits
    return weights, intercepts - np.einsum("dc,dck->k", designs.means, weights), logits


class BoostedEmbeddingClassifier(Candidate):
    """`EmbeddingClassifier`, then LightGBM from its leave-one-out logits, stopped early.

    Each validation fold has its own telling apps and trees, and new people get their mean. Targets
    with under `MIN_LABELS` labels get no trees. A round has a tree for each class; or, where the
    classes are two or ordered, for each of their first contrasts.
    """

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        self.linear_ = EmbeddingClassifier()
        logits, rows = self.linear_.fit_left_out(features, labels), np.concatenate(folds)
        features, self.trees_, corrections = _for_trees(features), {}, {}
        self.contrasts_ = {
            target: list_contrasts(prior, True)[0][:, :TREE_CONTRASTS] / 3
            for target, prior in self.priors_.items()
            if len(prior) == 2 or target in labels.ordered
        }
        for target, codes in labels.codes.items():
            if len(labels.known(target)[0]) >= MIN_LABELS:
                basis = self._find_basis(target)
                trees = [self._grow(features, codes, logits[target], basis, fold) for fold in folds]
                parts = [_correct(*trees[k], features[fold]) for k, fold in enumerate(folds)]
                corrections[target] = np.vstack(parts) @ basis.T
                self.trees_[target] = trees
        return _list_parts({target: logits[target][rows] for target in logits}, corrections)

    def _predict(self, features: AppFeatures) -> Predictions:
        for_trees = _for_trees(features)
        corrections = {
            target: np.mean([_correct(*tree, for_trees) for tree in trees], axis=0)
            @ self._find_basis(target).T
            for target, trees in self.trees_.items()
        }
        parts = _list_parts(self.linear_.find_logits(features), corrections)
        return {MODEL: {**parts[LINEAR], **parts[BOOSTED]}, **parts}

    def _find_basis(self, target: str) -> np.ndarray:
        """Classes by trees of a round: what each tree adds to the logits."""
        return self.contrasts_.get(target, np.eye(self.sizes_[target]))

    def _grow(
        self,
        features: AppFeatures,
        codes: np.ndarray,
        start: np.ndarray,
        basis: np.ndarray,
        fold: np.ndarray,
    ) -> tuple[Preferences, lightgbm.Booster]:
        training = np.where(np.isin(np.arange(len(codes)), fold), UNLABELLED, codes)
        apps, rows = Preferences(60).fit(features, [training]), np.flatnonzero(training >= 0)
        parts = rows, fold[codes[fold] >= 0]
        sets = [lightgbm.Dataset(apps.transform(features[part]), codes[part]) for part in parts]
        learnt, held_out = (_CrossEntropy(start[part], codes[part], basis) for part in parts)
        settings = boosting_settings(
            self.seed,
            objective=learnt.derive,
            metric="none",
            num_class=basis.shape[1],
            learning_rate=float(np.clip(np.sqrt(len(rows)) / 1000, 0.06, 0.15)),
            num_leaves=int(np.clip(np.sqrt(len(rows)) / 10, 4, 31)),
            min_data_in_leaf=int(np.sqrt(len(rows))),
            feature_fraction=0.3,
            lambda_l2=20,
            max_bin=31,
            bin_construct_sample_cnt=5000,
            early_stopping_round=8,
        )
        return apps, lightgbm.train(settings, sets[0], 400, sets[1:], feval=held_out.measure)


class _CrossEntropy:
    """The loss of logits that are `start`, plus the trees' outputs times `basis`, for LightGBM."""

    def __init__(self, start: np.ndarray, codes: np.ndarray, basis: np.ndarray) -> None:
        # Classes go before people, since NumPy is slow over a short last axis.
        self.start, self.basis = start.T.astype(np.float32, "C"), basis.astype(np.float32)
        self.codes = codes

    def derive(self, outputs: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives by each output."""
        chances = self._predict(outputs)
        means = self.basis.T @ chances
        variances = np.square(self.basis.T) @ chances - np.square(means)
        slopes = means.T - self.basis[self.codes]
        return slopes.reshape(outputs.shape), variances.T.clip(1e-6).reshape(outputs.shape)

    def measure(self, outputs: np.ndarray, _: object) -> tuple[str, float, bool]:
        return "log loss", float(log_losses(self.codes, self._predict(outputs).T).mean()), False

    def _predict(self, outputs: np.ndarray) -> np.ndarray:
        added = self.basis @ outputs.reshape(len(outputs), -1).T.astype(np.float32)
        return softmax(self.start + added, axis=0)


def _for_trees(features: AppFeatures) -> AppFeatures:
    leading = features.embedding[:, :EMBEDDING_AXES]
    return replace(features, embedding=leading, vectors=leading)


def _correct(apps: Preferences, booster: lightgbm.Booster, features: AppFeatures) -> np.ndarray:
    return predict_raw(booster, apps.transform(features))


def _list_parts(logits: dict[str, np.ndarray], corrections: dict[str, np.ndarray]) -> Predictions:
    return {
        LINEAR: {target: softmax(logits[target], axis=1) for target in logits},
        BOOSTED: {name: softmax(logits[name] + corrections[name], axis=1) for name in corrections},
    }


def trace_learning_curve(
    features: AppFeatures, labels: Labels, folds: list[np.ndarray], seed: int
) -> list[dict[str, object]]:
    """The linear model's held-out accuracy and log loss with growing shares of the labels."""
    labelled = np.flatnonzero(
        labels.is_labelled | np.isin(np.arange(len(labels)), np.concatenate(folds))
    )
    features, labels = features[labelled], labels[labelled]
    folds = [labelled.searchsorted(fold) for fold in folds]
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels.is_labelled))
    truth, points = labels[np.concatenate(folds)], []
    for share in SHARES:
        fewer = labels.without(shuffled[round(share * len(shuffled)) :])
        parts = EmbeddingClassifier().predict_held_out(features, fewer, folds)
        for target in labels.codes:
            rows, codes = truth.known(target)
            probabilities = np.vstack([part[MODEL][target] for part in parts])[rows]
            points.append(
                {
                    "target": target,
                    "labels": len(fewer.without(folds[0]).known(target)[0]),
                    "accuracy": float((probabilities.argmax(axis=1) == codes).mean()),
                    "log loss": float(log_losses(codes, probabilities).mean()),
                }
            )
    return points


def choose_people_to_label(
    features: AppFeatures, is_labelled: np.ndarray, count: int
) -> np.ndarray:
    """Unlabelled rows, in the order that most lowers the linear model's variance over everyone.

    This is greedy A-optimal design. Each choice allows for the earlier ones, so the list does not
    fill with people who are alike.
    """
    design = list_designs(features)[0].astype(np.float64)
    design -= design.mean(axis=0)
    design *= list_scales(features, design.var(axis=0))[-2]
    everyone, known = design.T @ design, design[is_labelled]
    posterior = np.linalg.inv(known.T @ known + np.eye(design.shape[1]) / USUAL_SIGNAL)
    rows = np.flatnonzero(~is_labelled)
    pool = design[rows]
    # Labelling x lowers the total variance by xᵀ Σ XᵀX Σ x / (1 + xᵀ Σ x).
    gains = (pool @ (posterior @ everyone @ posterior) * pool).sum(axis=1)
    doubts = 1 + (pool @ posterior * pool).sum(axis=1)
    chosen = []
    for _ in range(min(count, len(rows))):
        best = (gains / doubts).argmax()
        step = posterior @ pool[best] / np.sqrt(doubts[best])
        along, across = (pool @ np.c_[step, posterior @ (everyone @ step)]).T
        gains += along * (along * (step @ everyone @ step) - 2 * across)
        doubts -= along**2
        posterior -= np.outer(step, step)
        gains[best] = -np.inf
        chosen.append(rows[best])
    return np.array(chosen, dtype=np.int64)
