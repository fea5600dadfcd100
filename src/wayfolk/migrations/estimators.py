"""Format 1's estimators: skops files, which name each class by the path that it had in 0.1.0.

Their schema is translated into the structure that `storage/estimators.py` reads.
"""

import io
import json
from collections.abc import Callable
from typing import Any
from zipfile import ZipFile

Node = Any
State = dict[str, Node]

KINDS = {
    "encoding.FrameEncoder": "frame encoder",
    "encoding.Standardizer": "standardizer",
    "propensity.adaboost.AdaBoost": "adaboost",
    "propensity.blend.CalibratedBlend": "stack",
    "propensity.blend.Member": "stack member",
    "propensity.derived.DerivedColumns": "derived columns",
    "propensity.neighbours.NearestNeighbours": "nearest neighbours",
    "propensity.patterns.PatternForest": "pattern forest",
    "propensity.smooth.Logistic": "logistic",
    "propensity.smooth.Network": "neural network",
    "propensity.smooth.Smoothed": "standardized learner",
    "propensity.stack.PaperColumns": "paper columns",
    "propensity.stack.ThreeLevelStack": "three-level stack",
    "propensity.trees.BoostedTrees": "boosted trees",
    "apps.applist2vec.Applist2Vec": "applist2vec",
    "apps.binary_frame.BinaryFrame": "one-vs-rest stack",
    "apps.binary_frame.BinaryProblems": "binary problems",
    "apps.blend.Blend": "candidate blend",
    "apps.boosted.BoostedEmbeddingClassifier": "boosted embedding classifier",
    "apps.cotraining.CoTrainingClassifier": "co-training",
    "apps.counts.AppEmbedding": "app embedding",
    "apps.encoder.AppEncoder": "app encoder",
    "apps.encoder.ColumnScaler": "column scaler",
    "apps.factorization.FactorizationMachine": "factorization machine",
    "apps.leaves.LeafClassifier": "leaf classifier",
    "apps.leaves.PaperTrees": "paper trees",
    "apps.linear.EmbeddingClassifier": "embedding classifier",
    "apps.logistic.TfidfLogistic": "tf-idf logistic",
    "apps.model.AttributeModel": "attribute model",
    "apps.plain.AllClasses": "all classes",
    "apps.plain.Prior": "prior",
    "apps.preferences.Preferences": "app preferences",
    "apps.tuned_cotraining.TunedCoTrainingClassifier": "tuned co-training",
    "apps.views.TwoViews": "two views",
    "places.choice.Blend": "blended ranker",
    "places.forecaster.NextPlaceForecaster": "next-place forecaster",
    "places.lstm.PlaceLSTM": "place lstm",
    "places.markov.MarkovChain": "markov chain",
    "places.population.Population": "population",
    "places.ranker.CandidateRanker": "candidate ranker",
    "ties.evidence.LinearEvidence": "linear evidence",
    "ties.evidence.TreeEvidence": "tree evidence",
    "ties.field.TriangleField": "triangle field",
    "ties.messages.MessageClassifier": "message classifier",
    "ties.rules.SameSurname": "same surname",
    "ties.rules.WeakRules": "weak rules",
}
PAPER_LEARNERS = ("logistic regression", "nearest neighbours", "LightGBM", "AdaBoost")


def convert_format_1(files: dict[str, bytes]) -> Node:
    """The structure of a skops archive's estimator. What is left to skops is added to `files`."""
    schema = json.loads(files["schema.json"])

    def convert(node: Node) -> Node:
        path, content = f"{node['__module__']}.{node['__class__']}", node.get("content")
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "ListNode" if path == "builtins.list":
                return list(map(convert, content))
            case "TupleNode" if path == "builtins.tuple":
                return {"tuple": list(map(convert, content))}
            case "DictNode" if path == "builtins.dict" and _has_text_keys(node):
                return _as_dict({key: convert(value) for key, value in content.items()})
            case "NdArrayNode" if node["type"] == "numpy":
                return {"array" if path == "numpy.ndarray" else "scalar": node["file"]}
            case "NdArrayNode" if len(node["shape"]["content"]) == 1:
                return {"objects": list(map(convert, content)), "shape": [len(content)]}
            case "SparseMatrixNode":
                return {"sparse": node["file"]}
            case "ObjectNode" if path == "lightgbm.basic.Booster":
                return {"booster": convert(content["content"]["_handle"])}
            case "ObjectNode" if kind := _find_kind(node):
                state = {name: convert(part) for name, part in content["content"].items()}
                return {"kind": kind, "state": UPGRADES.get(kind, dict)(state)}
        name = f"{node['__id__']}.skops"
        files[name] = _pack_skops(schema, node, files)
        return {"skops": name}

    return convert(schema)


def _has_text_keys(node: Node) -> bool:
    return all(key["__class__"] == "str" for key in node["key_types"]["content"])


def _find_kind(node: Node) -> str | None:
    module, name = node["__module__"], node["__class__"]
    if module.startswith("sklearn.") and "_sklearn_version" in node["content"]["content"]:
        return f"{module}:{name}"
    return KINDS.get(f"{module}.{name}".removeprefix("wayfolk.models."))


def _pack_skops(schema: Node, node: Node, files: dict[str, bytes]) -> bytes:
    """One node of the schema as a skops archive of its own."""
    text = json.dumps(node | {key: schema[key] for key in ("protocol", "_skops_version")})
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("schema.json", text)
        for name in files:
            if f'"{name}"' in text:
                archive.writestr(name, files[name])
    return packed.getvalue()


def _as_dict(items: State) -> Node:
    return {"dict": [list(pair) for pair in items.items()]}


def _estimator(kind: str, **state: Node) -> Node:
    return {"kind": kind, "state": state}


def _unfitted(node: Node) -> Node:
    parameters = {name: part for name, part in node["state"].items() if not name.endswith("_")}
    return _estimator(node["kind"], **parameters)


def _recipe_as_learner(recipe: Node) -> Node:
    """A learner was a dict with a `kind`, and for trees `rounds`, `ratios` and their settings."""
    settings = dict(recipe["dict"])
    kind = settings.pop("kind")
    if kind == "trees":
        shape = {"rounds": settings.pop("rounds"), "uses_ratios": settings.pop("ratios")}
        return _estimator("boosted trees", settings=_as_dict(settings), seed=0, **shape)
    network = _estimator("neural network", units=64, steps=1500, seed=0)
    line = _estimator("logistic", C=0.05, tol=5e-4)
    return _estimator("standardized learner", learner=network if kind == "network" else line)


def _upgrade_blend(state: State) -> State:
    """`CalibratedBlend` was a stack of one level of learners, and held its top level's weights."""
    for old, new in (("recipes", "learners"), ("recipes_", "learners_")):
        recipes = state.pop(old)
        state[new] = recipes and _as_dict({n: _recipe_as_learner(r) for n, r in recipes["dict"]})
    names = [name for name, _ in state["learners_"]["dict"]]
    for member in (node["state"] for node in state["members_"]):
        member["levels"] = [_as_dict(dict(zip(names, member.pop("learners"), strict=True)))]
    top = _estimator("logistic blend", weights_=state.pop("weights_"), start_=state.pop("start_"))
    return state | {"top_": top, "levels": 2, "levels_": 2, "prune": True}


def _upgrade_paper_stack(state: State) -> State:
    """It held its one member's columns and levels itself."""
    levels = [dict(zip(PAPER_LEARNERS, level, strict=True)) for level in state["levels_"]]
    columns = state.pop("preparation_")
    columns["state"] |= {"kept_": columns["state"].pop("order_"), "seed": state["seed"]}
    member = _estimator(
        "stack member", columns=columns, levels=list(map(_as_dict, levels)), share=1
    )
    learners = _as_dict({name: _unfitted(learner) for name, learner in levels[0].items()})
    return state | {"members_": [member], "learners_": learners, "levels_": 3}


def _upgrade_standardized(state: State) -> State:
    """It fitted its learner in place, and cut the ratios off by itself."""
    del state["width"]
    return state | {"learner": _unfitted(state["learner"]), "learner_": state["learner"]}


UPGRADES: dict[str, Callable[[State], State]] = {
    "stack": _upgrade_blend,
    "three-level stack": _upgrade_paper_stack,
    "standardized learner": _upgrade_standardized,
    "boosted embedding classifier": lambda state: state | {"contrasts_": _as_dict({})},
    "candidate ranker": lambda state: state | {"uses_routines": False},
    # Trees that were grown without the ratios never read them, so all may be given them.
    "boosted trees": lambda state: state | {"uses_ratios": True},
}
