"""Co-training as `auto` runs it: thresholds and stopping are chosen on held-out labels."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions
from wayfolk.models.apps.cotraining import (
    COTRAINED,
    LABELS_ONLY,
    VIEWS,
    fit_scaler,
    list_agreement,
    split_views,
)
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.problems import Problems, for_prediction, pretrain
from wayfolk.models.apps.stacks import Weights, classify, take

if TYPE_CHECKING:
    from wayfolk.models.apps.stopping import StoppedClassifier

MAX_HELD_OUT = 400  # rows of a fold that decide when to stop


class TunedCoTrainingClassifier(Candidate):
    """The networks of `CoTrainingClassifier`, one pair for each validation fold, averaged.

    Pseudo-labels keep the classes' proportions. Each of `thresholds` is a share of people who get
    none; all are trained together and the best is kept, in `thresholds_`.
    """

    def __init__(
        self,
        pretraining: int = 60,
        steps: int = 240,
        rounds: int = 160,
        thresholds: tuple[float, ...] = (0.2, 0.7),
        seed: int = 0,
    ) -> None:
        self.pretraining = pretraining
        self.steps = steps
        self.rounds = rounds
        self.thresholds = thresholds
        self.seed = seed

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        from wayfolk.models.apps.stopping import StoppedClassifier
        from wayfolk.models.networks import seeded

        self.scaler_, self.folds_ = fit_scaler(features.views), len(folds)
        views, rng = split_views(self.scaler_, features.views), np.random.default_rng(self.seed)
        problems = Problems.of(labels, folds)
        with seeded(self.seed):
            weights = pretrain(views, problems, np.full((2, len(problems)), self.pretraining), rng)
            rows, steps = problems.draw_labelled(self.steps, rng), np.array(self.steps)
            trainer = StoppedClassifier(for_prediction(weights), views, rows, steps, problems.codes)
            _watch(trainer, labels, folds, problems, problems.targets)
            self.weights_, self.beliefs_ = (
                {LABELS_ONLY: trainer.run()},
                {LABELS_ONLY: trainer.beliefs},
            )
            self._cotrain(views, labels, folds, problems, rng)
        return {
            stage: {
                target: np.vstack(
                    [
                        self._pool(stage, target, fold, views[:, rows])
                        for fold, rows in enumerate(folds)
                    ]
                )
                for target in labels.codes
            }
            for stage in self.weights_
        }

    def _cotrain(
        self,
        views: np.ndarray,
        labels: Labels,
        folds: list[np.ndarray],
        problems: Problems,
        rng: np.random.Generator,
    ) -> None:
        from wayfolk.models.apps.stopping import BalancedCoTrainer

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
        _watch(trainer, labels, folds, tried, tried.targets * len(self.thresholds) + choice)
        thresholds = np.array(self.thresholds)[choice]
        weights = trainer.start(pool, thresholds).run()
        best = trainer.losses.reshape(-1, len(problems)).argmin(axis=0) * len(problems)
        best += np.arange(len(problems))
        self.weights_[COTRAINED], self.beliefs_[COTRAINED] = (
            take(weights, best),
            trainer.beliefs[best],
        )
        self.thresholds_ = dict(
            zip(labels.codes, thresholds[best][:: len(folds)].tolist(), strict=True)
        )
        agreement = trainer.read_agreement()[:, best]
        self.agreement_ = list_agreement(
            agreement, labels, problems, np.full(len(best), len(agreement))
        )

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
        problem, prior = (
            list(self.sizes_).index(target) * self.folds_ + fold,
            np.log(self.priors_[target]),
        )
        evidence = np.nansum(
            classify(self.weights_[stage], problem, views, len(prior)) - prior, axis=0
        )
        return softmax(prior + self.beliefs_[stage][problem] * evidence, axis=1)


def _watch(
    trainer: "StoppedClassifier",
    labels: Labels,
    folds: list[np.ndarray],
    problems: Problems,
    groups: np.ndarray,
) -> None:
    size = min(max(map(len, folds)), MAX_HELD_OUT)
    rows = np.array([np.resize(fold, size) for fold in folds])[problems.folds]
    codes = np.array(list(labels.codes.values()))[problems.targets[:, None], rows]
    is_padding = np.arange(size) >= np.array(list(map(len, folds)))[problems.folds, None]
    trainer.watch(rows, np.where(is_padding, -1, codes), groups, problems.priors)
