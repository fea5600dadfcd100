"""Co-training of two stacked sparse autoencoders, as published."""

from copy import copy

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler

from wayfolk.models.apps.classifier import MODEL, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.problems import MAX_ROUNDS, Problems, for_prediction, pretrain
from wayfolk.models.apps.stacks import classify, take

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


class CoTrainingClassifier(TargetsClassifier):
    """Two networks, one on each half of the columns, that label people for each other.

    As in scikit-learn, -1 marks an unlabelled row; `y` may have a column for each of several
    targets. NaN marks a row that is missing from a view. A step is a batch of 64 rows. `steps`
    replaces the paper's numbers for the three stages, and `threshold` its 1 / classes.
    """

    def __init__(
        self,
        steps: tuple[int, int, int] | None = None,
        rounds: int = MAX_ROUNDS,
        threshold: float | None = None,
        seed: int = 0,
    ) -> None:
        self.steps = steps
        self.rounds = rounds
        self.threshold = threshold
        self.seed = seed

    def predict_held_out(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> list[Predictions]:
        """Train the networks of all the folds together."""
        together, problems, parts = clone(self), Problems.of(labels, folds), []
        together._train(features, labels, problems)
        for position, fold in enumerate(folds):
            model, own = copy(together), np.flatnonzero(problems.folds == position)
            model._note_targets(labels.without(fold))
            model.weights_, model.labels_only_ = (
                take(model.weights_, own),
                take(model.labels_only_, own),
            )
            parts.append(model.predict_parts(features[fold]))
        return parts

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        self._train(features, labels, Problems.of(labels, [np.empty(0, dtype=np.int64)]))

    def _train(self, features: AppFeatures, labels: Labels, problems: Problems) -> None:
        from wayfolk.models.apps.bank import CoTrainer, SparseAutoencoder, ViewClassifier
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
            for name, chances in zip(VIEWS, before, strict=True):
                parts[name][target] = take_surest(chances[None], prior)
        return parts


def take_surest(chances: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each class's highest probability in any view, rescaled to sum to 1."""
    highest = np.fmax.reduce(chances, axis=0)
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
