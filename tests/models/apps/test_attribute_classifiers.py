import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mutual_info_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from wayfolk.models.apps.baselines import list_problems
from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.encoder import AppEncoder, Applist2Vec
from wayfolk.models.apps.features import AppFeatures, Preferences, information_gain
from wayfolk.models.apps.labels import Labels, couple, split_joint
from wayfolk.models.apps.linear import (
    BoostedEmbeddingClassifier,
    EmbeddingClassifier,
    Spectrum,
    choose_people_to_label,
    list_contrasts,
    solve,
)
from wayfolk.models.apps.methods import demographics_auto
from wayfolk.models.apps.one_vs_rest import OneVsRestStack


def frame_of(apps, launches=None, seconds=None):
    zeros = [[0.0] * len(owned) for owned in apps]
    return pl.DataFrame({"apps": apps, "launches": launches or zeros, "seconds": seconds or zeros})


def draw_targets(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, np.column_stack([X[:, 0] > 0, np.digitize(X[:, 1], [-0.5, 0.5])]).astype(int)


def test_information_gain_is_the_mutual_information_in_bits():
    rng = np.random.default_rng(0)
    installed, codes = rng.random((200, 5)) < [0, 0.1, 0.5, 0.9, 1], rng.integers(3, size=200)
    expected = [mutual_info_score(codes, column) / np.log(2) for column in installed.T]
    gains = information_gain(sparse.csr_array(installed.astype(float)), codes)
    assert gains == pytest.approx(expected, abs=1e-9)


def test_a_preference_is_tf_idf_times_gain():
    apps = [["a", "b"], ["a", "b"], ["b"], ["b"]]
    people = frame_of(apps, launches=[[3.0, 1.0], [1.0, 1.0], [2.0], [2.0]])
    features = AppEncoder(min_installs=1).fit(people).transform(people)
    preferences = Preferences(1).fit(features, [np.array([1, 1, 0, 0])]).transform(features)
    assert preferences[:, 0] == pytest.approx(np.array([0.75, 0.5, 0, 0]) * np.log(2))


def test_rare_apps_are_dropped_unless_most_people_would_have_none():
    assert AppEncoder().fit(frame_of([["a"]] * 5 + [["a", "b"]] * 4)).apps_ == ["a"]
    sparse_data = AppEncoder().fit(frame_of([["a"]] * 5 + [[f"b{k}"] for k in range(9)]))
    assert len(sparse_data.apps_) == 10 and not sparse_data.drops_rare_apps_


def test_apps_that_are_used_one_after_another_get_close_vectors():
    rng = np.random.default_rng(0)
    apps = rng.integers(5, size=(200, 30)) + 5 * (np.arange(200) % 2)[:, None]
    installed, uses = (
        sparse.csr_array(np.ones((200, 10))),
        (np.repeat(range(200), 30), apps.ravel()),
    )
    model = Applist2Vec(dimensions=16).fit(installed, uses=uses)
    closeness = np.corrcoef(model.vectors_)
    assert closeness[:5, :5].min() > closeness[:5, 5:].max()
    assert model.transform(installed)[0] == pytest.approx(model.vectors_.mean(axis=0), abs=1e-6)


def test_sex_and_eleven_bands_make_twelve_problems_and_22_joint_classes():
    sex, band = np.divmod(np.arange(22), 11)
    labels = Labels.of(np.column_stack([sex, band]), wants_joint=True)
    assert len(list_problems(labels)) == 12
    assert labels.with_joint().codes["y0_y1"].tolist() == (sex * 11 + band).tolist()


def test_targets_with_over_50_joint_classes_have_no_joint_class():
    assert Labels.of(np.column_stack(np.divmod(np.arange(51), 17)), True).joint_name is None


def test_coupling_keeps_each_persons_margins_and_the_odds_ratio():
    margins = [np.array([[0.9, 0.1], [0.5, 0.5]]), np.array([[0.3, 0.7], [0.6, 0.4]])]
    joint = couple(margins, np.array([[2.0, 1.0], [1.0, 2.0]]))
    assert list(split_joint(joint, {"a": 2, "b": 2}).values()) == pytest.approx(np.array(margins))
    assert joint[:, 0] * joint[:, 3] / joint[:, 1] / joint[:, 2] == pytest.approx([4, 4])


@pytest.mark.parametrize("unlabelled", [[], [np.s_[:100, 0]], [np.s_[:200, 0], np.s_[200:, 1]]])
def test_the_stack_learns_any_targets_even_when_people_have_only_one(unlabelled):
    (X, y), (new, truth) = draw_targets(400), draw_targets(300, seed=1)
    for cells in unlabelled:
        y[cells] = -1
    stack = OneVsRestStack(LogisticRegression(), LogisticRegression(max_iter=500)).fit(X, y)
    prediction = stack.predict_parts(AppFeatures.of(new))[MODEL]
    assert (stack.predict(new) == truth).mean() > 0.9
    assert prediction["y0_y1"].reshape(-1, 2, 3).sum(axis=1) == pytest.approx(prediction["y1"])


def test_the_stacks_last_level_is_not_fooled_by_a_binary_model_that_memorises():
    X, y = draw_targets(400)[0], np.random.default_rng(1).integers(2, size=400)
    stack = OneVsRestStack(KNeighborsClassifier(1), LogisticRegression())
    assert cross_val_score(stack, X, y, cv=2, scoring="neg_log_loss").mean() > -0.9


def test_leave_one_out_predictions_equal_refitting_ridge_without_each_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 5)), rng.normal(size=(20, 1))
    spectrum = Spectrum.of(X.T @ X, np.ones(5))
    left_out = solve(spectrum, 1 / (spectrum.values[:, None] + 3), X, y)[1]
    ridge = Ridge(3, fit_intercept=False)
    expected = [
        ridge.fit(np.delete(X, k, 0), np.delete(y, k)).predict(X[[k]])[0] for k in range(20)
    ]
    assert left_out.ravel() == pytest.approx(expected)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_contrasts_have_mean_zero_and_unit_covariance(is_ordered):
    prior = np.array([0.1, 0.5, 0.15, 0.25])
    contrasts = list_contrasts(prior, is_ordered)[0]
    assert prior @ contrasts == pytest.approx(np.zeros(3))
    assert contrasts.T * prior @ contrasts == pytest.approx(np.eye(3))


def test_trees_add_the_interaction_that_the_linear_model_misses():
    X = np.random.default_rng(0).normal(size=(2000, 1))
    y = np.abs(X[:, 0]) > 0.7
    losses = [
        log_loss(y[1500:], model.fit(X[:1500], y[:1500]).predict_proba(X[1500:]))
        for model in (EmbeddingClassifier(), BoostedEmbeddingClassifier())
    ]
    assert losses[0] > 0.65 and losses[1] < 0.2


def test_with_shuffled_labels_auto_equals_the_prior():
    rng = np.random.default_rng(0)
    people = frame_of(
        [np.unique(rng.integers(60, size=10)).astype(str).tolist() for _ in range(3000)]
    )
    labels = Labels.of((rng.random(3000) < 0.3).astype(int))
    model = demographics_auto(labels, 0).model.fit(people[:900], labels[np.arange(900)])
    probabilities, truth = model.predict_targets(people[900:])["y0"], labels.codes["y0"][900:]
    prior = np.tile(labels[np.arange(900)].prior("y0"), (2100, 1))
    assert log_loss(truth, probabilities) == pytest.approx(log_loss(truth, prior), rel=0.003)


def test_the_first_person_to_label_is_of_a_kind_that_has_no_label_yet():
    kinds = np.repeat([0, 1, 2], 30)
    is_labelled = (kinds < 2) & (np.arange(90) % 30 < 15)
    chosen = choose_people_to_label(AppFeatures.of(np.eye(3)[kinds]), is_labelled, 100)
    assert kinds[chosen[0]] == 2
    assert sorted(chosen) == np.flatnonzero(~is_labelled).tolist()
