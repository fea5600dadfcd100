"""What each method of each flow trains, and what it is compared with."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from wayfolk.models.apps.binary_frame import BinaryFrame
from wayfolk.models.apps.blend import Blend
from wayfolk.models.apps.boosted import LINEAR, BoostedEmbeddingClassifier
from wayfolk.models.apps.classifier import Candidate, TargetsClassifier
from wayfolk.models.apps.cotraining import CoTrainingClassifier
from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.leaves import LeafClassifier, PaperTrees
from wayfolk.models.apps.linear import EmbeddingClassifier
from wayfolk.models.apps.logistic import TfidfLogistic
from wayfolk.models.apps.model import AttributeModel
from wayfolk.models.apps.plain import PlainClassifier, Prior
from wayfolk.models.apps.tuned_cotraining import TunedCoTrainingClassifier

PRIOR, LOGISTIC = "Prior", "TF-IDF and logistic regression"
ABLATION = "Ablation: "
DENSE = ("activity", "profile")


class Entrants(NamedTuple):
    model: AttributeModel
    rivals: dict[str, TargetsClassifier]


@dataclass(frozen=True)
class Method:
    """One method of one flow."""

    enter: Callable[[Labels, int], Entrants]  # from the labels and a seed
    wants_joint: bool = False
    trains_folds_together: bool = False


def demographics_auto(labels: Labels, seed: int) -> Entrants:
    rivals: dict[str, TargetsClassifier] = {
        PRIOR: Prior(),
        f"{ABLATION}linear model, apps alone": EmbeddingClassifier(DENSE),
        f"{ABLATION}linear model, all but apps": EmbeddingClassifier(("embedding",)),
    }
    return Entrants(AttributeModel(AppEncoder(dimensions=256), _blend({}, seed)), rivals)


def demographics_paper(labels: Labels, seed: int) -> Entrants:
    trees = {"LightGBM": PaperTrees(seed=seed)} | _xgboost(seed)
    forest = RandomForestClassifier(min_samples_leaf=20, max_samples=0.5, random_state=seed)
    rivals = _baselines(seed) | {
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
            rivals[f"Binary: {name}"] = PlainClassifier(binary, target=target)
    encoder = AppEncoder(applist2vec=True, seed=seed)
    return Entrants(AttributeModel(encoder, BinaryFrame(seed=seed)), rivals)


def cotraining_auto(labels: Labels, seed: int) -> Entrants:
    blend = _blend({"Networks": TunedCoTrainingClassifier(seed=seed)}, seed)
    encoder = AppEncoder(dimensions=128, views="embeddings")
    return Entrants(AttributeModel(encoder, blend), {PRIOR: Prior()})


def cotraining_paper(labels: Labels, seed: int) -> Entrants:
    tree = DecisionTreeClassifier(min_samples_leaf=10, random_state=seed)
    rivals = _baselines(seed) | {
        "SVM on installed apps": PlainClassifier(LinearSVC(C=0.1, dual=False), "installed"),
        "Smoothed Bayes on usage frequency": PlainClassifier(MultinomialNB(), "launches"),
        "Naive Bayes": PlainClassifier(GaussianNB(var_smoothing=0.01), "views"),
        "Decision tree": PlainClassifier(tree, "views"),
    }
    model = AttributeModel(AppEncoder(views="categories"), CoTrainingClassifier(seed=seed))
    return Entrants(model, rivals)


DEMOGRAPHICS = {
    "auto": Method(demographics_auto, wants_joint=True),
    "paper": Method(demographics_paper, wants_joint=True),
}
COTRAINING = {
    "auto": Method(cotraining_auto),
    "paper": Method(cotraining_paper, trains_folds_together=True),
}


def _blend(more: dict[str, Candidate], seed: int) -> Blend:
    candidates = {
        PRIOR: Prior(),
        LOGISTIC: TfidfLogistic(),
        "Linear": BoostedEmbeddingClassifier(seed),
    }
    return Blend(candidates | more, trust={LINEAR: 3.0, LOGISTIC: 0.5}, seed=seed)


def _baselines(seed: int) -> dict[str, TargetsClassifier]:
    return {PRIOR: Prior(), LOGISTIC: TfidfLogistic(seed)}


def _xgboost(seed: int) -> dict[str, Any]:
    if find_spec("xgboost") is None:
        return {}
    from xgboost import XGBClassifier

    settings = {"max_depth": 8, "max_leaves": 32, "max_bin": 63, "colsample_bytree": 0.4}
    return {
        "XGBoost": XGBClassifier(
            n_estimators=100,
            learning_rate=0.05,
            min_child_weight=20,
            n_jobs=1,
            random_state=seed,
            **settings,
        )
    }
