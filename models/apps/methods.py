"""The whole model of the two flows: what each method trains, and what it is compared with."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from wayfolk.models.apps.baselines import PlainClassifier, Prior, TfidfLogistic
from wayfolk.models.apps.classifier import (
    MODEL,
    Blend,
    Candidate,
    Predictions,
    TargetsClassifier,
    name_parts,
)
from wayfolk.models.apps.cotraining import CoTrainingClassifier, TunedCoTrainingClassifier
from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.labels import Labels, Prediction
from wayfolk.models.apps.linear import LINEAR, BoostedEmbeddingClassifier, EmbeddingClassifier
from wayfolk.models.apps.one_vs_rest import LeafClassifier, OneVsRestStack, PaperTrees
from wayfolk.models.parallel import off_the_cluster

PRIOR, LOGISTIC, NETWORKS = "Prior", "TF-IDF and logistic regression", "Networks"
ABLATION = "Ablation: "
DENSE = ("activity", "profile")


@dataclass(eq=False, repr=False)
class AttributeModel(BaseEstimator):
    """An encoder and a classifier on its features.

    >>> apps = pl.DataFrame({"apps": [["chess"], ["darts"]] * 20})
    >>> people = apps.with_columns(launches=[1.0], seconds=[60.0])
    >>> model = AttributeModel(AppEncoder(dimensions=2), EmbeddingClassifier())
    >>> model.fit(people, Labels.of([0, 1] * 20)).predict_targets(people[:2])["y0"].round()
    array([[1., 0.],
           [0., 1.]])
    """

    encoder: AppEncoder
    classifier: TargetsClassifier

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
        baselines: dict[str, TargetsClassifier] | None = None,
    ) -> list[Predictions]:
        """For each fold, what this model, its parts and its `baselines` predict without its labels.

        With one fold, the encoder is fitted without its people too. Several folds share an encoder,
        which reads no label, so that their networks can train together.
        """
        seen = np.setdiff1d(np.arange(len(people)), folds[0] if len(folds) == 1 else [])
        features = clone(self.encoder).fit(people[seen], catalog).transform(people)
        results = self.classifier.predict_held_out(features, labels, folds)
        for name, baseline in (baselines or {}).items():
            with off_the_cluster():
                predicted = baseline.predict_held_out(features, labels, folds)
            for parts, theirs in zip(results, predicted, strict=True):
                parts |= name_parts(name, theirs)
        return results


class Models(NamedTuple):
    model: AttributeModel
    baselines: dict[str, TargetsClassifier]


@dataclass(frozen=True)
class Method:
    """One method of one flow."""

    build: Callable[[Labels, int], Models]  # from the labels and a seed
    wants_joint: bool = False
    trains_folds_together: bool = False


def demographics_auto(labels: Labels, seed: int) -> Models:
    baselines: dict[str, TargetsClassifier] = {
        PRIOR: Prior(),
        f"{ABLATION}linear model, apps alone": EmbeddingClassifier(DENSE),
        f"{ABLATION}linear model, all but apps": EmbeddingClassifier(("embedding",)),
    }
    return Models(AttributeModel(AppEncoder(dimensions=256), _blend({}, seed)), baselines)


def demographics_paper(labels: Labels, seed: int) -> Models:
    trees = {"LightGBM": PaperTrees(seed=seed)} | _xgboost(seed)
    forest = RandomForestClassifier(min_samples_leaf=20, max_samples=0.5, random_state=seed)
    baselines = _usual_baselines(seed) | {
        **{name: PlainClassifier(estimator) for name, estimator in trees.items()},
        "Random forest": PlainClassifier(forest),
        f"{ABLATION}LightGBM, Applist2vec alone": PlainClassifier(trees["LightGBM"], "vectors"),
        f"{ABLATION}LightGBM, all but Applist2vec": PlainClassifier(
            trees["LightGBM"], ablated=("vectors",)
        ),
    }
    for target in [name for name, size in labels.sizes.items() if size == 2][:1]:
        binaries = {"LightGBM and factorization machine": LeafClassifier(seed=seed)}
        for name, estimator in trees.items():
            logistic = LogisticRegression(C=0.01, solver="newton-cg")
            binaries[f"{name} alone"] = estimator
            binaries[f"{name} and logistic regression"] = LeafClassifier(estimator, logistic)
        for name, binary in binaries.items():
            baselines[f"Binary: {name}"] = PlainClassifier(binary, target=target)
    encoder = AppEncoder(applist2vec=True, seed=seed)
    return Models(AttributeModel(encoder, OneVsRestStack(seed=seed)), baselines)


def cotraining_auto(labels: Labels, seed: int) -> Models:
    blend = _blend({NETWORKS: TunedCoTrainingClassifier(seed=seed)}, seed)
    encoder = AppEncoder(dimensions=128, views="embeddings")
    return Models(AttributeModel(encoder, blend), {PRIOR: Prior()})


def cotraining_paper(labels: Labels, seed: int) -> Models:
    tree = DecisionTreeClassifier(min_samples_leaf=10, random_state=seed)
    baselines = _usual_baselines(seed) | {
        "SVM on installed apps": PlainClassifier(LinearSVC(C=0.1, dual=False), "installed"),
        "Smoothed Bayes on usage frequency": PlainClassifier(MultinomialNB(), "launches"),
        "Naive Bayes": PlainClassifier(GaussianNB(var_smoothing=0.01), "views"),
        "Decision tree": PlainClassifier(tree, "views"),
    }
    model = AttributeModel(AppEncoder(views="categories"), CoTrainingClassifier(seed=seed))
    return Models(model, baselines)


METHODS = {
    ("demographics", "auto"): Method(demographics_auto, wants_joint=True),
    ("demographics", "paper"): Method(demographics_paper, wants_joint=True),
    ("cotraining", "auto"): Method(cotraining_auto),
    ("cotraining", "paper"): Method(cotraining_paper, trains_folds_together=True),
}


def _blend(more: dict[str, Candidate], seed: int) -> Blend:
    candidates = _usual_baselines(seed) | {"Linear": BoostedEmbeddingClassifier(seed=seed)}
    return Blend(candidates | more, trust={LINEAR: 3.0, LOGISTIC: 0.5}, seed=seed)


def _usual_baselines(seed: int) -> dict[str, Any]:
    return {PRIOR: Prior(), LOGISTIC: TfidfLogistic(seed=seed)}


def _xgboost(seed: int) -> dict[str, Any]:
    if find_spec("xgboost") is None:
        return {}
    from xgboost import XGBClassifier

    shape = {"max_depth": 8, "max_leaves": 32, "max_bin": 63, "min_child_weight": 20}
    boosting = {"n_estimators": 100, "learning_rate": 0.05, "colsample_bytree": 0.4}
    return {"XGBoost": XGBClassifier(**shape, **boosting, n_jobs=1, random_state=seed)}
