"""What every classifier of several targets from app use has in common, and their blend."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels, Prediction, couple, fit_association, split_joint
from wayfolk.models.blending import fit_mixture
from wayfolk.models.losses import log_losses

MODEL = "model"
Predictions = dict[str, Prediction]  # the prediction under `MODEL`, and those of its parts by name


class TargetsClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of one or more targets, where -1 marks a missing label.

    `X` is `AppFeatures` or a matrix. `y` is `Labels`, a vector, or a matrix with a column a target.
    Subclasses give `_fit` and `_predict`.
    """

    wants_joint: ClassVar[bool] = False

    def fit(self, X: Any, y: Any) -> Self:
        labels = Labels.of(y, self.wants_joint)
        self._note_targets(labels)
        self.is_single_ = not isinstance(y, Labels) and np.ndim(y) == 1
        classes = [np.array(values) for values in labels.classes.values()]
        self.classes_ = classes[0] if self.is_single_ else classes
        self._fit(AppFeatures.of(X), labels)
        return self

    def predict_proba(self, X: Any) -> Any:
        """A matrix of probabilities, or a list with one for each target."""
        prediction = self.predict_parts(AppFeatures.of(X))[MODEL]
        matrices = [prediction[target] for target in self.sizes_]
        return matrices[0] if self.is_single_ else matrices

    def predict(self, X: Any) -> np.ndarray:
        if self.is_single_:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        pairs = zip(self.classes_, self.predict_proba(X), strict=True)
        return np.column_stack([classes[matrix.argmax(axis=1)] for classes, matrix in pairs])

    def predict_parts(self, features: AppFeatures) -> Predictions:
        """The model's prediction and its parts', each with the joint class where there is one."""
        check_is_fitted(self)
        return {name: self._add_joint(part) for name, part in self._predict(features).items()}

    def predict_held_out(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> list[Predictions]:
        """For each fold of rows, the predictions of a copy that was fitted without them."""
        parts = []
        for held_out in folds:
            rest = np.setdiff1d(np.arange(len(labels)), held_out)
            copy = clone(self).fit(features[rest], labels[rest])
            parts.append(copy.predict_parts(features[held_out]))
        return parts

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        raise NotImplementedError

    def _predict(self, features: AppFeatures) -> Predictions:
        raise NotImplementedError

    def _note_targets(self, labels: Labels) -> None:
        self.sizes_, self.joint_name_ = labels.sizes, labels.joint_name
        self.priors_ = {target: labels.prior(target) for target in labels.codes}
        if self.joint_name_:
            codes = labels.with_joint().known(self.joint_name_)[1]
            margins = [np.tile(prior, (len(codes), 1)) for prior in self.priors_.values()]
            self.association_ = fit_association(margins, codes)

    def _add_joint(self, prediction: Prediction) -> Prediction:
        name = self.joint_name_
        if name is None or not (name in prediction or self.sizes_.keys() <= prediction.keys()):
            return prediction
        joint = prediction.get(name)
        if joint is None:
            joint = couple([prediction[target] for target in self.sizes_], self.association_)
        return {**split_joint(joint, self.sizes_), name: joint}


@dataclass(eq=False, repr=False)
class Candidate(TargetsClassifier):
    """A classifier that chooses its settings on validation folds, and so can join a blend."""

    seed: int = field(default=0, kw_only=True)

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        self._fit_validated(features, labels, validation_folds(labels, self.seed))

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        """Fit, and return held-out predictions for the rows of `folds`, in that order."""
        raise NotImplementedError


def validation_folds(labels: Labels, seed: int, enough: int = 3000) -> list[np.ndarray]:
    """As many of five folds as it takes to hold `enough` labels of every target."""
    folds = labels.split(5, seed)
    fewest = min(len(labels.known(target)[0]) for target in labels.codes)
    return folds[: int(np.ceil(5 * enough / max(fewest, 1)))]


@dataclass(eq=False, repr=False)
class Blend(TargetsClassifier):
    """Weigh `candidates`, and their parts, by their held-out log loss.

    `trust` gives a candidate or part that many rows of credit before any is seen, so that a hundred
    labels cannot choose by luck. `weights_` holds the outcome.
    """

    wants_joint = True

    candidates: dict[str, Candidate]
    trust: dict[str, float] | None = None
    seed: int = 0

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        folds = validation_folds(labels, self.seed)
        self.candidates_ = {name: clone(candidate) for name, candidate in self.candidates.items()}
        parts: Predictions = {}
        for name, candidate in self.candidates_.items():
            candidate._note_targets(labels)
            parts |= name_parts(name, candidate._fit_validated(features, labels, folds))
        held_out, self.weights_ = labels[np.concatenate(folds)], {}
        for target in labels.codes:
            rows, codes = held_out.known(target)
            names = [name for name, part in parts.items() if target in part]
            losses = np.column_stack([log_losses(codes, parts[n][target][rows]) for n in names])
            trust = np.array([(self.trust or {}).get(name, 0.0) for name in names])
            weights = fit_mixture(losses, trust).tolist()
            self.weights_[target] = dict(zip(names, weights, strict=True))
        if self.joint_name_:
            rows, codes = held_out.with_joint().known(self.joint_name_)
            margins = [margin[rows] for margin in self._mix(parts).values()]
            self.association_ = fit_association(margins, codes)

    def _predict(self, features: AppFeatures) -> Predictions:
        parts: Predictions = {}
        for name, candidate in self.candidates_.items():
            parts |= name_parts(name, candidate._predict(features))
        return {**parts, MODEL: self._mix(parts)}

    def _mix(self, parts: Predictions) -> Prediction:
        return {
            target: np.sum([w * parts[name][target] for name, w in weights.items()], axis=0)
            for target, weights in self.weights_.items()
        }


def name_parts(name: str, parts: Predictions) -> Predictions:
    """A classifier's parts; or, where it has none, its own prediction under `name`."""
    return {part: parts[part] for part in parts if part != MODEL} or {name: parts[MODEL]}
