"""The paper's frame: a binary classifier for each class, then one multiclass model over them."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from wayfolk.models.apps.classifier import MODEL, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.leaves import LeafClassifier, PaperTrees
from wayfolk.models.apps.plain import AllClasses, list_goals, list_problems
from wayfolk.models.apps.preferences import Preferences
from wayfolk.models.parallel import in_threads


class BinaryFrame(TargetsClassifier):
    """Turn any targets into binary problems, and stack their answers under a joint model.

    Each fold of each problem has its own telling apps and its own copy of `binary` (by default
    `LeafClassifier`). Their out-of-fold probabilities and all the features feed `multiclass` (by
    default `PaperTrees`). For new people, the folds' probabilities are averaged.
    """

    wants_joint = True

    def __init__(
        self, binary: Any = None, multiclass: Any = None, folds: int = 5, seed: int = 0
    ) -> None:
        self.binary = binary
        self.multiclass = multiclass
        self.folds = folds
        self.seed = seed

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        features, labels = features[labels.is_labelled], labels[labels.is_labelled]
        binary = LeafClassifier(seed=self.seed) if self.binary is None else self.binary
        problems = list_problems(labels)
        chances = np.empty((len(labels), len(problems)), dtype=np.float32)

        def fit_fold(held_out: np.ndarray) -> BinaryProblems:
            rest = np.setdiff1d(np.arange(len(labels)), held_out)
            fold = BinaryProblems(binary).fit(features[rest], [codes[rest] for codes in problems])
            chances[held_out] = fold.transform(features[held_out])
            return fold

        self.binaries_ = in_threads(fit_fold, labels.split(self.folds, self.seed))

        multiclass = PaperTrees(seed=self.seed) if self.multiclass is None else self.multiclass
        self.preferences_ = Preferences().fit(features, problems)
        matrix, goals = (
            np.hstack([self.preferences_.transform(features), chances]),
            list_goals(labels),
        )
        self.models_ = {
            goal: AllClasses(multiclass, size).fit(matrix, goals.codes[goal])
            for goal, size in goals.sizes.items()
        }

    def _predict(self, features: AppFeatures) -> Predictions:
        chances = np.mean([fold.transform(features) for fold in self.binaries_], axis=0)
        matrix = np.hstack([self.preferences_.transform(features), chances], dtype=np.float32)
        return {MODEL: {goal: model.predict_proba(matrix) for goal, model in self.models_.items()}}


class BinaryProblems(BaseEstimator):
    """One fold's classifiers, each on the features and the apps that tell most for its problem."""

    def __init__(self, binary: Any) -> None:
        self.binary = binary

    def fit(self, features: AppFeatures, problems: list[np.ndarray]) -> "BinaryProblems":
        self.preferences_ = [Preferences().fit(features, [codes]) for codes in problems]
        self.models_ = [
            AllClasses(self.binary, 2).fit(preferences.transform(features), codes)
            for preferences, codes in zip(self.preferences_, problems, strict=True)
        ]
        return self

    def transform(self, features: AppFeatures) -> np.ndarray:
        pairs = zip(self.preferences_, self.models_, strict=True)
        return np.column_stack(
            [model.predict_proba(apps.transform(features))[:, 1] for apps, model in pairs]
        )
