"""Boosted trees that start from the linear classifier and learn what it misses."""

from dataclasses import replace

import lightgbm
import numpy as np
from scipy.special import softmax

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.linear import EmbeddingClassifier
from wayfolk.models.apps.preferences import Preferences
from wayfolk.models.boosting import boosting_settings

LINEAR = "Linear model on app embeddings"
BOOSTED = "Trees on top of the linear model"
MIN_LABELS = 1000
EMBEDDING_AXES = 24


class BoostedEmbeddingClassifier(Candidate):
    """`EmbeddingClassifier`, then LightGBM from its leave-one-out logits, stopped early.

    Each validation fold has its own telling apps and trees, and new people get their mean. Targets
    with under `MIN_LABELS` labels get no trees.
    """

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        self.linear_ = EmbeddingClassifier(seed=self.seed)
        logits, rows = self.linear_.fit_left_out(features, labels), np.concatenate(folds)
        features, self.trees_, corrections = _for_trees(features), {}, {}
        for target in labels.codes:
            if len(labels.known(target)[0]) >= MIN_LABELS:
                start = logits[target]
                trees = [self._grow(features, labels, target, start, fold) for fold in folds]
                pairs = zip(trees, folds, strict=True)
                corrections[target] = np.vstack(
                    [_correct(*tree, features[fold]) for tree, fold in pairs]
                )
                self.trees_[target] = trees
        return _list_parts({target: logits[target][rows] for target in logits}, corrections)

    def _predict(self, features: AppFeatures) -> Predictions:
        for_trees = _for_trees(features)
        corrections = {
            target: np.mean([_correct(*tree, for_trees) for tree in trees], axis=0)
            for target, trees in self.trees_.items()
        }
        parts = _list_parts(self.linear_.find_logits(features), corrections)
        return {MODEL: {**parts[LINEAR], **parts[BOOSTED]}, **parts}

    def _grow(
        self,
        features: AppFeatures,
        labels: Labels,
        target: str,
        start: np.ndarray,
        fold: np.ndarray,
    ) -> tuple[Preferences, lightgbm.Booster]:
        training = labels.without(fold).codes[target]
        preferences = Preferences(60).fit(features, [training])
        rows, codes = np.flatnonzero(training >= 0), labels.codes[target]
        sets = [
            lightgbm.Dataset(
                preferences.transform(features[part]), codes[part], init_score=start[part]
            )
            for part in (rows, fold[codes[fold] >= 0])
        ]
        settings = boosting_settings(
            self.seed,
            objective="multiclass",
            num_class=labels.sizes[target],
            learning_rate=float(np.clip(np.sqrt(len(rows)) / 1000, 0.06, 0.15)),
            num_leaves=int(np.clip(np.sqrt(len(rows)) / 10, 4, 31)),
            min_data_in_leaf=int(np.sqrt(len(rows))),
            feature_fraction=0.3,
            lambda_l2=20,
            max_bin=31,
            early_stopping_round=8,
        )
        return preferences, lightgbm.train(settings, sets[0], 400, valid_sets=sets[1:])


def _for_trees(features: AppFeatures) -> AppFeatures:
    leading = features.embedding[:, :EMBEDDING_AXES]
    return replace(features, embedding=leading, vectors=leading)


def _correct(apps: Preferences, booster: lightgbm.Booster, features: AppFeatures) -> np.ndarray:
    return np.asarray(booster.predict(apps.transform(features), raw_score=True, num_threads=1))


def _list_parts(logits: dict[str, np.ndarray], corrections: dict[str, np.ndarray]) -> Predictions:
    return {
        LINEAR: {target: softmax(logits[target], axis=1) for target in logits},
        BOOSTED: {name: softmax(logits[name] + corrections[name], axis=1) for name in corrections},
    }
