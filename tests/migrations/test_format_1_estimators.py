"""Estimators that 0.1.0 stored give the answers that they gave, and can be stored anew."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wayfolk.errors import InputError
from wayfolk.migrations import estimators as migration
from wayfolk.models.families.network import TieNetwork
from wayfolk.models.next_location.histories import Histories
from wayfolk.storage.estimators import KINDS, load_estimator, save_estimator

OLD = SimpleNamespace(**runpy.run_path(Path(__file__).with_name("old_estimators.py")))


def score_and_explain(stack):
    return np.column_stack([stack.predict_proba(OLD.PEOPLE), stack.explain(OLD.PEOPLE)])


def infer_ties(classifier):
    return classifier.infer(TieNetwork.of(OLD.ENDS.astype(np.int32), OLD.TIES))


ANSWERS = {
    "blend": score_and_explain,
    "paper": score_and_explain,
    "blended-ranker": lambda model: model.predict(Histories.of(OLD.VISITS))["probability"],
    "tree-messages": infer_ties,
    "same-surname": infer_ties,
    "weak-rules": infer_ties,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    shutil.unpack_archive(Path(__file__).with_name("format-1-estimators.tar.xz"), folder)
    return folder


def test_every_old_class_has_a_kind():
    assert set(migration.KINDS.values()) <= set(KINDS)


@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_estimator_answers_as_it_did_before_and_after_it_is_stored_anew(name, folder):
    old = load_estimator(folder / f"{name}.skops", 0)
    save_estimator(old, folder / f"{name}.zip")
    for estimator in (old, load_estimator(folder / f"{name}.zip", 0)):
        assert_allclose(ANSWERS[name](estimator), np.load(folder / f"{name}.npy"), atol=1e-6)


@pytest.mark.parametrize("name", ["blend", "paper"])
def test_an_old_stacks_parameters_train_the_same_model_again(name, folder):
    again = clone(load_estimator(folder / f"{name}.skops", 0)).fit(OLD.PEOPLE, OLD.LABELS)
    # A logistic regression is fitted at float32.
    assert_allclose(score_and_explain(again), np.load(folder / f"{name}.npy"), atol=1e-5)


def test_a_scikit_learn_estimator_in_a_skops_file_opens(tmp_path):
    rows = OLD.PEOPLE.drop("plan").to_pandas()
    model = make_pipeline(StandardScaler(), RandomForestClassifier(3)).fit(rows, OLD.LABELS)
    skops.io.dump(model, tmp_path / "model.skops")
    opened = load_estimator(tmp_path / "model.skops", 0)
    assert_allclose(opened.predict_proba(rows), model.predict_proba(rows))


def test_a_skops_file_with_a_type_that_no_model_has_is_refused(tmp_path):
    skops.io.dump([json.JSONDecodeError], tmp_path / "model.skops")
    with pytest.raises(InputError, match="JSONDecodeError"):
        load_estimator(tmp_path / "model.skops", 0)
