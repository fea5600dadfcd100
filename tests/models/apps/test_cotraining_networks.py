import numpy as np
import pytest
import torch
from scipy import sparse

from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.cotraining import (
    COTRAINED,
    LABELS_ONLY,
    CoTrainingClassifier,
    Problems,
    TunedCoTrainingClassifier,
    classify,
    count_units,
    draw_batches,
    draw_weights,
    take,
    take_surest,
)
from wayfolk.models.apps.encoder import AppCounts, TwoViews
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.view_training import BalancedCoTrainer, SparseAutoencoder, ViewClassifier

QUICK = {"steps": (5, 5, 30), "rounds": 10}


def draw_views(rows, labelled, seed=0, width=20, gap=0.5):
    """Two views that are independent given the class, the classes, and a few of them as labels."""
    rng, truth = np.random.default_rng(seed), np.arange(rows) % 2
    X = rng.normal(size=(rows, 2 * width)) + gap * truth[:, None]
    return X, truth, np.where(np.arange(rows) < labelled, truth, -1)


def test_the_layers_have_the_papers_sizes():
    assert (count_units(38, 2), count_units(38, 5)) == ((77, 17), (77, 20))


@pytest.mark.parametrize(
    "model", [CoTrainingClassifier(steps=(20, 10, 100)), TunedCoTrainingClassifier(pretraining=20)]
)
def test_cotraining_clearly_beats_the_same_networks_on_labels_alone(model):
    X, truth, y = draw_views(12_000, labelled=30)
    parts = model.fit(X[:10_000], y[:10_000]).predict_parts(AppFeatures.of(X[10_000:]))
    before, after = (
        (parts[name]["y0"].argmax(axis=1) != truth[10_000:]).mean() for name in (LABELS_ONLY, MODEL)
    )
    assert after < 0.7 * before


def test_a_network_learns_among_others_what_it_learns_alone():
    rng = np.random.default_rng(0)
    views, codes = (
        rng.random((2, 100, 4), dtype=np.float32),
        rng.integers([[2], [5]], size=(2, 100)),
    )
    weights, rows = (
        draw_weights(4, np.array([2, 5]), rng),
        draw_batches([np.arange(100)] * 2, 20, rng),
    )
    together = ViewClassifier(weights, views, rows, np.array([8, 20]), codes).run()
    alone = ViewClassifier(take(weights, [0]), views, rows[:, :1], np.array(8), codes[:1]).run()
    assert np.abs(alone["output"]).max() > 0.01
    assert classify(together, 0, views, 2) == pytest.approx(classify(alone, 0, views, 2), abs=1e-5)


def test_prediction_in_numpy_equals_the_lightning_module():
    rng = np.random.default_rng(0)
    views, weights = rng.random((2, 9, 4), dtype=np.float32), draw_weights(4, np.array([2, 5]), rng)
    weights["output"] = rng.normal(size=weights["output"].shape).astype(np.float32)
    module = ViewClassifier(weights, views, np.zeros(1), np.array(1), np.zeros(1))
    logs = module.classify(torch.arange(9).expand(2, 9))[0].detach().numpy()
    assert logs[:, 0, :2].transpose(0, 2, 1) == pytest.approx(
        classify(weights, 0, views, 2), abs=1e-5
    )


def test_the_autoencoder_learns_to_rebuild_its_input_from_a_sparse_code():
    rng = np.random.default_rng(0)
    views = np.tile(np.eye(4, dtype=np.float32), (2, 16, 1))
    rows, start = draw_batches([np.arange(64)], 300, rng), draw_weights(4, np.array([2]), rng)
    module = SparseAutoencoder(start, views, rows, np.array(300), "first")
    module.run()
    code = module.first_code(torch.tensor(views)[:, None])
    assert (module.layer("undo_first", code)[:, 0].argmax(dim=-1).numpy() == views.argmax(-1)).all()
    assert code.mean() < 0.45


def test_pseudo_labels_keep_the_classes_proportions_when_the_teacher_is_lopsided():
    weights = draw_weights(1, np.array([2]), np.random.default_rng(0))
    trainer = BalancedCoTrainer(weights, np.zeros((2, 1, 1)), np.zeros(1), np.array(1), np.zeros(1))
    three_to_one = Labels.of([0, 0, 0, 0, 0, 1, 1])  # with one of each added, and the last hidden
    trainer.validate_on(Problems.of(three_to_one, [np.array([6])]), np.zeros(1))
    first = torch.linspace(0.6, 0.99, 64)
    probabilities = torch.stack([first, 1 - first]).expand(2, 1, 2, 64)
    admitted = (
        trainer.start(np.zeros(1), np.array([0.5])).weigh_pseudo_labels(probabilities)[0, 0] > 0
    )
    assert admitted[0].nonzero().ravel().tolist() == list(range(40, 64))
    assert admitted[1].nonzero().ravel().tolist() == list(range(8))


def test_held_out_people_get_no_pseudo_label_and_their_labels_are_not_read():
    X, _, y = draw_views(400, labelled=60)
    folds, features = [np.arange(20), np.arange(20, 40)], AppFeatures.of(X)
    pool = Problems.of(Labels.of(y), folds).draw_pool(20, np.random.default_rng(0))[0]
    flipped = np.where(np.arange(400) < 20, 0, y)
    first, second = (
        CoTrainingClassifier(**QUICK).predict_held_out(features, Labels.of(codes), folds)
        for codes in (y, flipped)
    )
    assert pool.min() == 60
    assert np.array_equal(first[0][MODEL]["y0"], second[0][MODEL]["y0"])
    assert not np.array_equal(first[1][MODEL]["y0"], second[1][MODEL]["y0"])


def test_the_class_with_the_highest_probability_in_either_view_wins():
    probabilities = np.array([[[0.5, 0.45, 0.05]], [[0.0, 0.45, 0.55]]])
    assert take_surest(probabilities, np.ones(3) / 3).argmax() == 2


@pytest.mark.parametrize(
    "model", [CoTrainingClassifier(**QUICK), TunedCoTrainingClassifier(5, 32, 8)]
)
def test_no_unlabelled_people_a_missing_view_and_a_class_of_one_all_work(
    model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    X, truth, _ = draw_views(100, labelled=100, width=3, gap=4)
    X[:10, 3:], y = np.nan, np.r_[truth[:-1] + 7, 3]
    model.fit(X, y)
    assert model.classes_.tolist() == [3, 7, 8] and model.agreement_ == {"y0": []}
    assert COTRAINED not in model.predict_parts(AppFeatures.of(X))
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(np.ones(100))
    assert (model.predict(X[:10]) == y[:10]).mean() >= 0.9
    assert not list(tmp_path.iterdir())


def views_of(launches, seconds):
    counts = AppCounts(
        *(sparse.csr_array(np.float32(m)) for m in ([[1, 1, 1]] * 2, launches, seconds))
    )
    membership = sparse.csr_array(np.float32([[1, 0], [1, 0], [0, 1]]))
    return np.expm1(TwoViews().fit(counts, membership).transform(counts))


def test_the_views_are_apps_per_category_and_mean_time_per_use():
    views = views_of([[1, 3, 0], [0, 0, 0]], [[10, 70, 0], [0, 0, 0]])
    assert views == pytest.approx(np.array([[2, 1, 20, 0], [2, 1, np.nan, np.nan]]), nan_ok=True)


def test_without_durations_the_second_view_is_the_share_of_uses():
    assert views_of([[1, 2, 1]] * 2, np.zeros((2, 3)))[0] == pytest.approx([2, 1, 75, 25])


def test_without_usage_the_views_count_disjoint_halves_of_the_apps():
    assert views_of(np.zeros((2, 3)), np.zeros((2, 3)))[0] == pytest.approx([1, 1, 1, 0])


def test_without_categories_apps_that_go_together_are_grouped():
    rng = np.random.default_rng(0)
    installed = np.repeat(rng.random((600, 38)) < 0.2, 4, axis=1) & (rng.random((600, 152)) < 0.9)
    none = sparse.csr_array((600, 152), dtype=np.float32)
    counts = AppCounts(*[sparse.csr_array(installed.astype(np.float32))] * 2, none)
    groups = TwoViews().fit(counts, sparse.csr_array((152, 0))).groups_[0].toarray().argmax(axis=1)
    assert len(set(groups)) == 38 and (groups.reshape(38, 4).std(axis=1) == 0).all()
