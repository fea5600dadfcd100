"""The whole model of the two flows, from a frame of people to probabilities."""

from typing import Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone

from wayfolk.models.apps.blend import name_parts
from wayfolk.models.apps.classifier import MODEL, Predictions, TargetsClassifier
from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.labels import Labels, Prediction


class AttributeModel(BaseEstimator):
    """An encoder and a classifier on its features."""

    def __init__(self, encoder: AppEncoder, classifier: TargetsClassifier) -> None:
        self.encoder = encoder
        self.classifier = classifier

    def fit(
        self, people: pl.DataFrame, labels: Labels, catalog: pl.DataFrame | None = None
    ) -> Self:
        self.encoder_ = clone(self.encoder).fit(people, catalog)
        self.classifier_ = clone(self.classifier).fit(self.encoder_.transform(people), labels)
        return self

    def predict_targets(self, people: pl.DataFrame) -> Prediction:
        """Probabilities for each target, and for the joint class where there is one."""
        return self.classifier_.predict_parts(self.encoder_.transform(people))[MODEL]

    def predict_held_out(
        self,
        people: pl.DataFrame,
        labels: Labels,
        folds: list[np.ndarray],
        catalog: pl.DataFrame | None = None,
        rivals: dict[str, TargetsClassifier] | None = None,
    ) -> list[Predictions]:
        """For each fold, what this model, its parts and its `rivals` predict without its labels.

        With one fold, the encoder is fitted without its people too. Several folds share an encoder,
        which reads no label, so that their networks can train together.
        """
        seen = np.setdiff1d(np.arange(len(people)), folds[0] if len(folds) == 1 else [])
        features = clone(self.encoder).fit(people[seen], catalog).transform(people)
        results = self.classifier.predict_held_out(features, labels, folds)
        for name, rival in (rivals or {}).items():
            for parts, theirs in zip(
                results, rival.predict_held_out(features, labels, folds), strict=True
            ):
                parts |= name_parts(name, theirs)
        return results
