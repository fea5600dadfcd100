"""Estimators on disk: a zip of JSON and arrays, which names each class by a lasting kind.

Opening one builds only the classes in `KINDS` and scikit-learn's estimators, and sets their
attributes. Any other part of a scikit-learn estimator, such as a tree's nodes, is left to skops.
"""

import io
import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZipFile

import numpy as np

from wayfolk.errors import InputError, WayfolkError
from wayfolk.migrations.estimators import convert_format_1

STRUCTURE = "estimator.json"
# Stored models hold these names. When a class moves, only its path here changes.
KINDS = {
    "frame encoder": "encoding:FrameEncoder",
    "standardizer": "encoding:Standardizer",
    "mrmr selector": "mrmr:MRMRSelector",
    "stack": "stacking:Stack",
    "three-level stack": "stacking:ThreeLevelStack",
    "stack member": "stacking:Member",
    "derived columns": "preparation:DerivedColumns",
    "paper columns": "preparation:PaperColumns",
    "boosted trees": "trees:BoostedTrees",
    "adaboost": "learners:AdaBoost",
    "logistic": "learners:Logistic",
    "nearest neighbours": "learners:NearestNeighbours",
    "neural network": "learners:NeuralNetwork",
    "standardized learner": "learners:Standardized",
    "logistic blend": "blending:LogisticBlend",
    "pattern forest": "blending:PatternForest",
    "attribute model": "apps.methods:AttributeModel",
    "app encoder": "apps.encoder:AppEncoder",
    "column scaler": "apps.encoder:ColumnScaler",
    "app embedding": "apps.encoder:AppEmbedding",
    "applist2vec": "apps.encoder:Applist2Vec",
    "app preferences": "apps.features:Preferences",
    "two views": "apps.encoder:TwoViews",
    "candidate blend": "apps.classifier:Blend",
    "prior": "apps.baselines:Prior",
    "all classes": "apps.baselines:AllClasses",
    "tf-idf logistic": "apps.baselines:TfidfLogistic",
    "embedding classifier": "apps.linear:EmbeddingClassifier",
    "boosted embedding classifier": "apps.linear:BoostedEmbeddingClassifier",
    "one-vs-rest stack": "apps.one_vs_rest:OneVsRestStack",
    "binary problems": "apps.one_vs_rest:BinaryProblems",
    "leaf classifier": "apps.one_vs_rest:LeafClassifier",
    "paper trees": "apps.one_vs_rest:PaperTrees",
    "factorization machine": "apps.one_vs_rest:FactorizationMachine",
    "co-training": "apps.cotraining:CoTrainingClassifier",
    "tuned co-training": "apps.cotraining:TunedCoTrainingClassifier",
    "next-place forecaster": "next_location.forecaster:NextPlaceForecaster",
    "departure model": "next_location.departure:DepartureModel",
    "population": "next_location.population:Population",
    "markov chain": "next_location.baselines:MarkovChain",
    "place lstm": "next_location.lstm:PlaceLSTM",
    "candidate ranker": "next_location.ranker:CandidateRanker",
    "blended ranker": "next_location.choice:BlendedRanker",
    "linear evidence": "families.classifier:LinearEvidence",
    "tree evidence": "families.classifier:TreeEvidence",
    "triangle field": "families.field:TriangleField",
    "message classifier": "families.classifier:MessageClassifier",
    "same surname": "families.rules:SameSurname",
    "weak rules": "families.rules:WeakRules",
}
_CLASSES = {kind: f"wayfolk.models.{path}" for kind, path in KINDS.items()}
_KIND_OF = {path: kind for kind, path in _CLASSES.items()}
_SKLEARN = re.compile(r"sklearn(\.(?!tests|conftest|externals|__)\w+)+:\w+")
# Beyond what skops trusts by itself. These hold numbers alone.
_SKOPS_TRUSTS = [
    "collections.OrderedDict",
    "collections.defaultdict",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
]

Files = dict[str, bytes]


class _UntrustedError(Exception):
    """Names the types that may not be built."""


def save_estimator(estimator: Any, path: Path) -> None:
    """Write one of our estimators or of scikit-learn's. One that would not open is refused."""
    files: Files = {}
    try:
        structure = _describe(estimator, files)
    except _UntrustedError as types:
        raise WayfolkError(
            f"The estimator cannot be stored, since it holds {types}. Only Wayfolk's and "
            "scikit-learn's classes are stored, and no function of your own."
        ) from None
    with ZipFile(path, "w") as archive:
        for name, content in (files | {STRUCTURE: json.dumps(structure).encode()}).items():
            archive.writestr(name, content)


@lru_cache(maxsize=4)
def load_estimator(path: Path, checksum: int) -> Any:
    """Open an estimator. Calls with the same checksum share one object, which they must not fit."""
    with ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    structure = json.loads(files[STRUCTURE]) if STRUCTURE in files else convert_format_1(files)
    try:
        return _build(structure, files)
    except _UntrustedError as types:
        raise InputError(
            f"{path} holds types that no Wayfolk model has, so it was not opened: {types}. "
            "Train the model again."
        ) from None


def _describe(value: Any, files: Files) -> Any:
    """`value` as JSON, with its arrays put into `files`."""
    from scipy import sparse
    from sklearn.base import BaseEstimator

    def attach(suffix: str, write: Any) -> str:
        name, content = f"{len(files)}.{suffix}", io.BytesIO()
        write(content)
        files[name] = content.getvalue()
        return name

    kind, path = type(value), f"{type(value).__module__}:{type(value).__name__}"
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [_describe(item, files) for item in value]
    if kind is tuple:
        return {"tuple": _describe(list(value), files)}
    if kind is dict:
        return {"dict": [_describe(list(pair), files) for pair in value.items()]}
    if kind is np.ndarray and value.dtype == object:
        return {"objects": _describe(list(value.flat), files), "shape": value.shape}
    if kind is np.ndarray or isinstance(value, np.generic):
        name = attach("npy", lambda file: np.save(file, value, allow_pickle=False))
        return {"array" if kind is np.ndarray else "scalar": name}
    if sparse.issparse(value):
        return {"sparse": attach("npz", lambda file: sparse.save_npz(file, value, False))}
    if path == "lightgbm.basic:Booster":
        return {"booster": value.model_to_string(num_iteration=-1)}
    if path in _KIND_OF or (isinstance(value, BaseEstimator) and _SKLEARN.fullmatch(path)):
        state = {name: _describe(part, files) for name, part in value.__getstate__().items()}
        return {"kind": _KIND_OF.get(path, path), "state": state}
    import skops.io

    name = attach("skops", lambda file: skops.io.dump(value, file))
    _check_skops(files[name])
    return {"skops": name}


def _build(node: Any, files: Files) -> Any:
    match node:
        case list():
            return [_build(item, files) for item in node]
        case {"tuple": items}:
            return tuple(_build(items, files))
        case {"dict": pairs}:
            return dict(_build(pairs, files))
        case {"objects": items, "shape": shape}:
            return np.fromiter(_build(items, files), dtype=object).reshape(shape)
        case {"array": name}:
            return np.load(io.BytesIO(files[name]), allow_pickle=False)
        case {"scalar": name}:
            return _build({"array": name}, files)[()]
        case {"sparse": name}:
            from scipy import sparse

            return sparse.load_npz(io.BytesIO(files[name]))
        case {"booster": text}:
            import lightgbm

            return lightgbm.Booster(model_str=text)
        case {"kind": kind, "state": state}:
            estimator: Any = object.__new__(_find_class(kind))
            estimator.__setstate__({name: _build(part, files) for name, part in state.items()})
            return estimator
        case {"skops": name}:
            import skops.io

            _check_skops(files[name])
            return skops.io.loads(files[name], trusted=_SKOPS_TRUSTS)
    return node


def _find_class(kind: str) -> type:
    from sklearn.base import BaseEstimator

    found = None
    if kind in _CLASSES or _SKLEARN.fullmatch(kind):
        with suppress(ImportError, AttributeError):
            found = resolve_name(_CLASSES.get(kind, kind))
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        raise _UntrustedError(kind)
    return found


def _check_skops(content: bytes) -> None:
    import skops.io

    if untrusted := set(skops.io.get_untrusted_types(data=content)) - set(_SKOPS_TRUSTS):
        raise _UntrustedError(", ".join(sorted(untrusted)))
