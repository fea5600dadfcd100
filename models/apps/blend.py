"""The last level of `auto`: for each target, a weighted mean of the candidates' probabilities."""

import numpy as np
from sklearn.base import clone

from wayfolk.models.apps.classifier import (
    MODEL,
    Candidate,
    Predictions,
    TargetsClassifier,
    validation_folds,
)
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels, Prediction, fit_association
from wayfolk.models.blending import fit_mixture
from wayfolk.models.losses import log_losses


class Blend(TargetsClassifier):
    """Weigh `candidates`, and their parts, by their held-out log loss.

    `trust` gives a candidate or part that many rows of credit before any is seen, so that a hundred
    labels cannot choose by luck. `weights_` holds the outcome.
    """

    wants_joint = True

    def __init__(
        self, candidates: dict[str, Candidate], trust: dict[str, float] | None = None, seed: int = 0
    ) -> None:
        self.candidates = candidates
        self.trust = trust
        self.seed = seed

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        folds = validation_folds(labels, self.seed)
        self.candidates_ = {name: clone(candidate) for name, candidate in self.candidates.items()}
        parts: Predictions = {}
        for name, candidate in self.candidates_.items():
            parts |= name_parts(name, candidate.fit_validated(features, labels, folds))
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
            target: np.sum(
                [weight * parts[name][target] for name, weight in weights.items()], axis=0
            )
            for target, weights in self.weights_.items()
        }


def name_parts(name: str, parts: Predictions) -> Predictions:
    """A classifier's parts; or, where it has none, its own prediction under `name`."""
    return {part: parts[part] for part in parts if part != MODEL} or {name: parts[MODEL]}
