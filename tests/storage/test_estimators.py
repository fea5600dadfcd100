import json
import subprocess
import sys
from pkgutil import resolve_name
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from wayfolk.errors import InputError, WayfolkError
from wayfolk.models.apps.one_vs_rest import PaperTrees
from wayfolk.models.encoding import FrameEncoder
from wayfolk.models.mrmr import MRMRSelector
from wayfolk.models.stacking import Stack, ThreeLevelStack
from wayfolk.storage.estimators import KINDS, load_estimator, save_estimator
from wayfolk.storage.writing import checksum

PEOPLE = pd.DataFrame({"bill": np.arange(200.0), "plan": ["gold", "basic"] * 100})
LABELS = np.where(np.arange(200) % 100 > 60, "yes", "no").astype(object)
# Users' models hold these names: one may be added here, and none changed or taken away.
STORED_KINDS = {
    "frame encoder": "FrameEncoder",
    "standardizer": "Standardizer",
    "mrmr selector": "MRMRSelector",
    "stack": "Stack",
    "three-level stack": "ThreeLevelStack",
    "stack member": "Member",
    "derived columns": "DerivedColumns",
    "paper columns": "PaperColumns",
    "boosted trees": "BoostedTrees",
    "adaboost": "AdaBoost",
    "logistic": "Logistic",
    "nearest neighbours": "NearestNeighbours",
    "neural network": "NeuralNetwork",
    "standardized learner": "Standardized",
    "logistic blend": "LogisticBlend",
    "pattern forest": "PatternForest",
    "attribute model": "AttributeModel",
    "app encoder": "AppEncoder",
    "column scaler": "ColumnScaler",
    "app embedding": "AppEmbedding",
    "applist2vec": "Applist2Vec",
    "app preferences": "Preferences",
    "two views": "TwoViews",
    "candidate blend": "Blend",
    "prior": "Prior",
    "all classes": "AllClasses",
    "tf-idf logistic": "TfidfLogistic",
    "embedding classifier": "EmbeddingClassifier",
    "boosted embedding classifier": "BoostedEmbeddingClassifier",
    "one-vs-rest stack": "OneVsRestStack",
    "binary problems": "BinaryProblems",
    "leaf classifier": "LeafClassifier",
    "paper trees": "PaperTrees",
    "factorization machine": "FactorizationMachine",
    "co-training": "CoTrainingClassifier",
    "tuned co-training": "TunedCoTrainingClassifier",
    "next-place forecaster": "NextPlaceForecaster",
    "population": "Population",
    "markov chain": "MarkovChain",
    "place lstm": "PlaceLSTM",
    "candidate ranker": "CandidateRanker",
    "blended ranker": "BlendedRanker",
    "departure model": "DepartureModel",
    "linear evidence": "LinearEvidence",
    "tree evidence": "TreeEvidence",
    "triangle field": "TriangleField",
    "message classifier": "MessageClassifier",
    "same surname": "SameSurname",
    "weak rules": "WeakRules",
}


def reopen(estimator, path):
    save_estimator(estimator, path)
    return load_estimator(path, checksum(path))


def test_each_kind_keeps_its_name_and_leads_to_its_class():
    classes = {kind: resolve_name(f"wayfolk.models.{path}") for kind, path in KINDS.items()}
    assert {kind: found.__name__ for kind, found in classes.items()} == STORED_KINDS


@pytest.mark.parametrize(
    "estimator",
    [
        Stack(levels=3, prune=False, folds=2),
        ThreeLevelStack(folds=2),
        make_pipeline(FrameEncoder(), PaperTrees(5, {"min_data_in_leaf": 5})),
        make_pipeline(MRMRSelector(2), FrameEncoder(), RandomForestClassifier(3)),
        make_pipeline(FrameEncoder(), HistGradientBoostingClassifier(max_iter=3)),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough"),
            LogisticRegression(),
        ),
    ],
)
def test_a_stored_estimator_scores_as_it_did_and_names_none_of_our_modules(estimator, tmp_path):
    reopened = reopen(estimator.fit(PEOPLE, LABELS), tmp_path / "model")
    assert_array_equal(reopened.predict_proba(PEOPLE), estimator.predict_proba(PEOPLE))
    assert_array_equal(reopened.predict(PEOPLE), estimator.predict(PEOPLE))
    assert b"wayfolk" not in (tmp_path / "model").read_bytes()


def test_our_own_model_opens_without_prefect_skops_or_torch(tmp_path):
    save_estimator(Stack(folds=2).fit(PEOPLE, LABELS), tmp_path / "model")
    code = (
        "import sys, pathlib; from wayfolk.storage.estimators import load_estimator;"
        "print(*load_estimator(pathlib.Path(sys.argv[1]), 0).columns_, *sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True)
    assert printed.startswith("bill plan")
    assert not {"prefect", "skops", "torch"} & set(printed.split())


class Homemade(BaseEstimator):
    pass


@pytest.mark.parametrize(
    ("estimator", "name"), [(Homemade(), "Homemade"), (FunctionTransformer(reopen), "reopen")]
)
def test_an_estimator_that_would_not_open_is_not_written(estimator, name, tmp_path):
    with pytest.raises(WayfolkError, match=name):
        save_estimator(estimator, tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    "kind", ["a later kind", "pathlib:Path", "sklearn.base:clone", "sklearn.gone:Estimator"]
)
def test_a_file_that_names_no_known_estimator_is_refused(kind, tmp_path):
    with ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("estimator.json", json.dumps({"kind": kind, "state": {}}))
    with pytest.raises(InputError, match=kind):
        load_estimator(tmp_path / "model", 0)
