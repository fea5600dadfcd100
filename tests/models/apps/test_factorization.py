from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from wayfolk.models.apps.descent import run_epoch
from wayfolk.models.apps.one_vs_rest import FactorizationMachine, LeafClassifier, PaperTrees


def naive_logit(row, bias, weights, factors):
    pairs = combinations(range(len(row)), 2)
    return (
        bias[0] + row @ weights + sum(factors[i] @ factors[j] * row[i] * row[j] for i, j in pairs)
    )


def draw_xor(rows, seed):
    bits = np.random.default_rng(seed).integers(2, size=(rows, 2))
    return np.hstack([bits, 1 - bits]).astype(float), bits[:, 0] ^ bits[:, 1]


def test_the_machine_equals_a_double_loop_over_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 7)) * (rng.random((30, 7)) < 0.6)
    machine = FactorizationMachine(epochs=1).fit(X, np.arange(30) % 2)
    machine.factors_ = rng.normal(size=(7, 8)).astype(np.float32)
    expected = [naive_logit(row, machine.bias_, machine.weights_, machine.factors_) for row in X]
    assert machine.decision_function(sparse.csr_array(X)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("label", [0, 1])
def test_a_step_follows_the_numeric_gradient_of_the_cross_entropy(label):
    rng, row, rate = np.random.default_rng(1), np.array([0.5, 0, -1.5, 1, 2]), 0.1
    start = rng.normal(0, 0.3, 1 + 5 + 40)

    def unpack(state):
        return state[:1], state[1:6], state[6:].reshape(5, 8)

    def loss(state):
        logit = naive_logit(row, *unpack(state))
        return np.logaddexp(0, logit) - label * logit

    gradient = [(loss(start + step) - loss(start - step)) / 2e-6 for step in 1e-6 * np.eye(46)]
    state = start.astype(np.float32)
    rows = sparse.csr_array(row[None].astype(np.float32))
    run_epoch(rows, np.float32([label]), *unpack(state), rate, 0)
    assert (start - state) / rate == pytest.approx(gradient, abs=1e-5)


def test_the_machine_learns_an_interaction_that_a_linear_model_cannot():
    training, test = draw_xor(400, 0), draw_xor(400, 1)
    assert FactorizationMachine(learning_rate=0.05, epochs=30).fit(*training).score(*test) == 1
    assert LogisticRegression().fit(*training).score(*test) < 0.8


def test_training_keeps_the_epoch_that_is_best_on_validation_rows():
    X, y = draw_xor(400, 0)
    settings = {"learning_rate": 0.05, "epochs": 30}
    stopped = FactorizationMachine(**settings).fit(X, y, validation=(X, 1 - y))
    again = FactorizationMachine(**settings | {"epochs": stopped.epochs_}).fit(X, y)
    assert stopped.epochs_ < 10
    assert stopped.decision_function(X) == pytest.approx(again.decision_function(X))


def test_the_machine_passes_scikit_learns_checks():
    results = check_estimator(FactorizationMachine(epochs=20, learning_rate=0.01), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}


def test_the_machine_gets_one_sparse_leaf_a_tree_and_is_stopped_on_rows_that_grew_none():
    seen = {}

    class Trees(PaperTrees):
        def fit(self, X, y):
            seen["grown"] = len(X)
            return super().fit(X, y)

    class Machine(FactorizationMachine):
        def fit(self, X, y, validation=None):
            seen["rows"], seen["held"] = X, len(validation[1])
            return super().fit(X, y, validation)

    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = X[:, 0] * X[:, 1] + X[:, 0] > 0
    model = LeafClassifier(Trees(20, {"feature_fraction": 1}), Machine(epochs=20)).fit(X, y)
    assert (seen["grown"], seen["held"]) == (2700, 300)
    assert sparse.issparse(seen["rows"]) and set(seen["rows"].sum(axis=1)) == {20}
    assert model.score(X, y) > 0.85
