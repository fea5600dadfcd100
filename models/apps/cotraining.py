"""Co-training of two stacked sparse autoencoders: as published, and as `auto` tunes it."""

from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.view_networks import (
    MAX_ROUNDS,
    Problems,
    Weights,
    classify,
    for_prediction,
    pretrain,
    take,
)

if TYPE_CHECKING:
    from wayfolk.models.apps.view_training import EarlyStoppedClassifier

LABELS_ONLY = "Two-view networks, labels only"
COTRAINED = "Two-view networks, co-trained"
VIEWS = ("First view alone", "Second view alone")
# For each view: steps of pretraining, of the autoencoder on labelled people, of the classifier.
PAPER_STEPS = {
    "sex": ((260, 150, 150), (310, 250, 250)),
    "age": ((290, 450, 100), (330, 200, 500)),
    "education": ((290, 500, 400), (330, 200, 500)),
    "occupation": ((290, 250, 350), (330, 400, 500)),
}
MAX_HELD_OUT = 400  # rows of a fold that decide when to stop


@dataclass(eq=False, repr=False)
class CoTrainingClassifier(TargetsClassifier):
    """Two networks, one on each half of the columns, that label people for each other.

    As in scikit-learn, -1 marks an unlabelled row; `y` may have a column for each of several
    targets. NaN marks a row that is missing from a view. A step is a batch of 64 rows. `steps`
    replaces the paper's numbers for the three stages, and `threshold` its 1 / classes.

    >>> truth = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 4)) + 9 * truth[:, None]
    >>> y = np.where(np.arange(200) < 20, truth, -1)
    >>> CoTrainingClassifier(steps=(2, 2, 60)).fit(X, y).score(X, truth)
    1.0
    """

    steps: tuple[int, int, int] | None = None
    rounds: int = MAX_ROUNDS
    threshold: float | None = None
    seed: int = 0

    def predict_held_out(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> list[Predictions]:
        """Train the networks of all the folds together."""
        together, problems, parts = clone(self), Problems.of(labels, folds), []
        together._train(features, labels, problems)
        for position, fold in enumerate(folds):
            model, own = copy(together), np.flatnonzero(problems.folds == position)
            model._note_targets(labels.without(fold))
            model.weights_ = take(model.weights_, own)
            model.labels_only_ = take(model.labels_only_, own)
            parts.append(model.predict_parts(features[fold]))
        return parts

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        self._train(features, labels, Problems.of(labels, [np.empty(0, dtype=np.int64)]))

    def _train(self, features: AppFeatures, labels: Labels, problems: Problems) -> None:
        from wayfolk.models.apps.view_training import CoTrainer, SparseAutoencoder, ViewClassifier
        from wayfolk.models.networks import seeded

        self.scaler_ = fit_scaler(features.views)
        views, rng = split_views(self.scaler_, features.views), np.random.default_rng(self.seed)
        first, second, third = self._list_steps(labels)[problems.targets].T
        pool, rounds = problems.draw_pool(self.rounds, rng)
        rounds = rounds.clip(max=self.rounds)
        thresholds = np.broadcast_to(self.threshold or 1 / problems.classes, len(problems))
        with seeded(self.seed):
            weights = pretrain(views, problems, first, rng)
            rows = problems.draw_labelled(second.max(), rng)
            weights = SparseAutoencoder(weights, views, rows, second, "whole").run()
            rows = problems.draw_labelled(third.max(), rng)
            weights = for_prediction(weights)
            self.labels_only_ = ViewClassifier(weights, views, rows, third, problems.codes).run()
            rows = problems.draw_labelled(rounds.max(), rng)
            trainer = CoTrainer(self.labels_only_, views, rows, rounds, problems.codes)
            self.weights_ = trainer.start(pool, thresholds).run()
        self.agreement_ = list_agreement(trainer.read_agreement(), labels, problems, rounds)

    def _list_steps(self, labels: Labels) -> np.ndarray:
        """Targets × views × stages. Other targets than the paper's take those of sex or of age."""
        if self.steps:
            return np.tile(self.steps, (len(labels.sizes), 2, 1))
        return np.array(
            [
                PAPER_STEPS.get(target.lower(), PAPER_STEPS["sex" if size == 2 else "age"])
                for target, size in labels.sizes.items()
            ]
        )

    def _predict(self, features: AppFeatures) -> Predictions:
        views = split_views(self.scaler_, features.views)
        parts: Predictions = {name: {} for name in (MODEL, LABELS_ONLY, *VIEWS)}
        for problem, (target, prior) in enumerate(self.priors_.items()):
            before, after = (
                np.exp(classify(weights, problem, views, len(prior)))
                for weights in (self.labels_only_, self.weights_)
            )
            parts[MODEL][target] = take_surest(after, prior)
            parts[LABELS_ONLY][target] = take_surest(before, prior)
            for name, probabilities in zip(VIEWS, before, strict=True):
                parts[name][target] = take_surest(probabilities[None], prior)
        return parts


def take_surest(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each class's highest probability in any view, rescaled to sum to 1."""
    highest = np.fmax.reduce(probabilities, axis=0)
    highest = np.where(np.isnan(highest), prior, highest)
    return highest / highest.sum(axis=1, keepdims=True)


def fit_scaler(columns: np.ndarray) -> MinMaxScaler:
    """Scale each column to 0..1. Only ranges are learnt, and no label is read."""
    return MinMaxScaler(clip=True).fit(np.where(np.isnan(columns).all(axis=0), 0, columns))


def split_views(scaler: MinMaxScaler, columns: np.ndarray) -> np.ndarray:
    """Views × people × inputs. Of an odd number of columns the first view has one more."""
    scaled = np.pad(scaler.transform(columns), [(0, 0), (0, columns.shape[1] % 2)])
    return np.stack(np.hsplit(scaled, 2), dtype=np.float32)


def list_agreement(
    agreement: np.ndarray, labels: Labels, problems: Problems, rounds: np.ndarray
) -> dict[str, list[float]]:
    """For each target's first problem, the share of people on whom the views agreed each round."""
    firsts = np.unique(problems.targets, return_index=True)[1]
    return {
        target: agreement[: rounds[first], first].tolist() if rounds[first] else []
        for target, first in zip(labels.codes, firsts, strict=True)
    }


@dataclass(eq=False, repr=False)
class TunedCoTrainingClassifier(Candidate):
    """The networks of `CoTrainingClassifier`, one pair for each validation fold, averaged.

    Pseudo-labels keep the classes' proportions. Each of `thresholds` is a share of people who get
    none; all are trained together and the best is kept, in `thresholds_`.
    """

    pretraining: int = 60
    steps: int = 240
    rounds: int = 160
    thresholds: tuple[float, ...] = (0.2, 0.7)

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        from wayfolk.models.apps.view_training import EarlyStoppedClassifier
        from wayfolk.models.networks import seeded

        self.scaler_, self.folds_ = fit_scaler(features.views), len(folds)
        views, rng = split_views(self.scaler_, features.views), np.random.default_rng(self.seed)
        problems = Problems.of(labels, folds)
        with seeded(self.seed):
            weights = pretrain(views, problems, np.full((2, len(problems)), self.pretraining), rng)
            rows, steps = problems.draw_labelled(self.steps, rng), np.array(self.steps)
            trainer = EarlyStoppedClassifier(
                for_prediction(weights), views, rows, steps, problems.codes
            )
            _set_validation(trainer, labels, folds, problems, problems.targets)
            self.weights_ = {LABELS_ONLY: trainer.run()}
            self.beliefs_ = {LABELS_ONLY: trainer.beliefs}
            self._cotrain(views, labels, folds, problems, rng)

        def held_out(stage: str, target: str) -> np.ndarray:
            parts = [self._pool(stage, target, k, views[:, rows]) for k, rows in enumerate(folds)]
            return np.vstack(parts)

        return {stage: {t: held_out(stage, t) for t in labels.codes} for stage in self.weights_}

    def _cotrain(
        self,
        views: np.ndarray,
        labels: Labels,
        folds: list[np.ndarray],
        problems: Problems,
        rng: np.random.Generator,
    ) -> None:
        from wayfolk.models.apps.view_training import BalancedCoTrainer

        choice, source = np.divmod(np.arange(len(self.thresholds) * len(problems)), len(problems))
        tried = problems[source]
        pool, batches = tried.draw_pool(self.rounds, rng)
        self.agreement_: dict[str, list[float]] = {target: [] for target in labels.codes}
        self.thresholds_: dict[str, float] = {}
        if not batches.all():
            return
        weights: Weights = take(self.weights_[LABELS_ONLY], source)
        rows, rounds = tried.draw_labelled(self.rounds, rng), np.array(self.rounds)
        trainer = BalancedCoTrainer(weights, views, rows, rounds, tried.codes)
        _set_validation(
            trainer, labels, folds, tried, tried.targets * len(self.thresholds) + choice
        )
        thresholds = np.array(self.thresholds)[choice]
        weights = trainer.start(pool, thresholds).run()
        best = trainer.losses.reshape(-1, len(problems)).argmin(axis=0) * len(problems)
        best += np.arange(len(problems))
        self.weights_[COTRAINED] = take(weights, best)
        self.beliefs_[COTRAINED] = trainer.beliefs[best]
        chosen = thresholds[best][:: len(folds)].tolist()
        self.thresholds_ = dict(zip(labels.codes, chosen, strict=True))
        agreement = trainer.read_agreement()[:, best]
        rounds = np.full(len(best), len(agreement))
        self.agreement_ = list_agreement(agreement, labels, problems, rounds)

    def _predict(self, features: AppFeatures) -> Predictions:
        views = split_views(self.scaler_, features.views)

        def average(stage: str, shown: np.ndarray) -> dict[str, np.ndarray]:
            return {
                target: np.mean(
                    [self._pool(stage, target, fold, shown) for fold in range(self.folds_)], axis=0
                )
                for target in self.sizes_
            }

        parts = {stage: average(stage, views) for stage in self.weights_}
        for view, name in enumerate(VIEWS):
            alone = np.where((np.arange(2) == view)[:, None, None], views, np.nan)
            parts[name] = average(LABELS_ONLY, alone)
        return {MODEL: parts.get(COTRAINED, parts[LABELS_ONLY]), **parts}

    def _pool(self, stage: str, target: str, fold: int, views: np.ndarray) -> np.ndarray:
        problem = list(self.sizes_).index(target) * self.folds_ + fold
        prior = np.log(self.priors_[target])
        logs = classify(self.weights_[stage], problem, views, len(prior))
        evidence = np.nansum(logs - prior, axis=0)
        return softmax(prior + self.beliefs_[stage][problem] * evidence, axis=1)


def _set_validation(
    trainer: "EarlyStoppedClassifier",
    labels: Labels,
    folds: list[np.ndarray],
    problems: Problems,
    groups: np.ndarray,
) -> None:
    size = min(max(map(len, folds)), MAX_HELD_OUT)
    rows = np.array([np.resize(fold, size) for fold in folds])[problems.folds]
    codes = np.array(list(labels.codes.values()))[problems.targets[:, None], rows]
    is_padding = np.arange(size) >= np.array(list(map(len, folds)))[problems.folds, None]
    trainer.validate_on(rows, np.where(is_padding, -1, codes), groups, problems.priors)
