"""Co-training of two stacked sparse autoencoders: as published, and as `auto` tunes it.

The networks are arrays here, so that prediction needs no torch. `view_training` trains them.
"""

from copy import copy
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import HIDDEN, UNLABELLED, Labels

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
BATCH = 64
NO_CLASS = -1e4  # the logit of an output that only pads a network to the widest
MAX_ROUNDS = 500
MAX_HELD_OUT = 400  # rows of a fold that decide when to stop

Weights = dict[str, np.ndarray]  # each is views × problems × …


def count_units(inputs: int, classes: int) -> tuple[int, int]:
    """The paper's sizes of the two hidden layers.

    >>> count_units(38, 2), count_units(38, 5)
    ((77, 17), (77, 20))
    """
    m, c = 2 * inputs + 1, classes
    return m, round(sqrt(0.43 * m * c + 0.12 * c**2 + 2.54 * m + 0.77 * c + 0.35) + 0.51)


def draw_weights(inputs: int, classes: np.ndarray, rng: np.random.Generator) -> Weights:
    """Untrained networks for problems with these numbers of classes, padded to one shape."""
    first = count_units(inputs, 2)[0]
    seconds = np.array([count_units(inputs, count)[1] for count in classes])
    second, outputs = seconds.max(), classes.max()
    shapes = {
        "first": (inputs, first),
        "second": (first, second),
        "output": (second, outputs),
        "undo_first": (first, inputs),
        "undo_second": (second, first),
    }
    weights: Weights = {}
    for name, shape in shapes.items():
        reach = 0 if name == "output" else sqrt(6 / sum(shape))
        weights[name] = rng.uniform(-reach, reach, (2, len(classes), *shape))
        weights[f"{name}_bias"] = np.zeros((2, len(classes), 1, shape[1]))
    weights["units"] = np.tile(np.arange(second) < seconds[:, None, None], (2, 1, 1, 1))
    is_class = np.tile(np.arange(outputs) < classes[:, None, None], (2, 1, 1, 1))
    weights["classes"] = np.where(is_class, 0, NO_CLASS)
    return {name: value.astype(np.float32) for name, value in weights.items()}


def take(weights: Weights, problems: np.ndarray) -> Weights:
    """Copies of the networks of `problems`, in that order."""
    return {name: value[:, problems] for name, value in weights.items()}


def draw_batches(pools: list[np.ndarray], steps: int, rng: np.random.Generator) -> np.ndarray:
    """Steps × problems × batch: each pool shuffled, and begun again when it is used up."""
    batches = [np.resize(rng.permutation(pool), (steps, BATCH)) for pool in pools]
    return np.stack(batches, axis=1)


def classify(weights: Weights, problem: int, views: np.ndarray, classes: int) -> np.ndarray:
    """Views × people × classes of log probabilities; NaN for a person missing from a view."""

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights[name][:, problem] + weights[f"{name}_bias"][:, problem]

    code = expit(layer("second", expit(layer("first", views)))) * weights["units"][:, problem]
    return log_softmax(layer("output", code)[..., :classes].astype(np.float64), axis=-1)


@dataclass(frozen=True)
class Problems:
    """A pair of networks for each target and fold. A fold's people are hidden from its networks:
    they are neither learnt from nor given pseudo-labels."""

    codes: np.ndarray  # problems × people
    targets: np.ndarray  # the position of each problem's target
    folds: np.ndarray  # the position of each problem's fold
    priors: np.ndarray  # problems × classes, padded with 0
    held_rows: np.ndarray  # problems × people of its fold, repeated up to the largest fold's size
    held_codes: np.ndarray  # their classes, and -1 for the repeats

    @classmethod
    def of(cls, labels: Labels, folds: list[np.ndarray]) -> Self:
        hidden, width = [labels.without(fold, HIDDEN) for fold in folds], max(labels.sizes.values())
        pairs = [(target, fold) for target in labels.codes for fold in hidden]
        priors = [np.pad(fold.prior(name), (0, width - labels.sizes[name])) for name, fold in pairs]
        targets, positions = np.divmod(np.arange(len(pairs)), len(folds))
        codes = np.array([fold.codes[target] for target, fold in pairs], dtype=np.int64)
        sizes = np.array(list(map(len, folds)))[positions, None]
        size = min(sizes.max(), MAX_HELD_OUT)
        rows = np.array([np.resize(fold, size) for fold in folds])[positions]
        held = np.array(list(labels.codes.values()))[targets[:, None], rows]
        held = np.where(np.arange(size) < sizes, held, UNLABELLED)
        return cls(codes, targets, positions, np.array(priors, dtype=np.float32), rows, held)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    @property
    def classes(self) -> np.ndarray:
        return (self.priors > 0).sum(axis=1)

    def draw_labelled(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        return draw_batches([np.flatnonzero(codes >= 0) for codes in self.codes], steps, rng)

    def draw_pool(self, rounds: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Batches of unlabelled people, and after how many each problem's pool is used up."""
        pools = [np.flatnonzero(codes == UNLABELLED) for codes in self.codes]
        batches = np.array([ceil(len(pool) / BATCH) for pool in pools])
        return draw_batches(pools, rounds, rng), batches


def pretrain(
    views: np.ndarray, problems: Problems, steps: np.ndarray, rng: np.random.Generator
) -> Weights:
    """Train the autoencoders layer by layer and then whole. `steps` is views × problems.

    They learn from the people who have no label at all, so a target's folds share theirs. Where
    such people are too few, each learns from everyone who is not hidden from it.
    """
    from wayfolk.models.apps.view_training import SparseAutoencoder

    unlabelled = np.flatnonzero((problems.codes == UNLABELLED).all(axis=0))
    if len(unlabelled) >= BATCH:
        _, distinct, copies = np.unique(problems.targets, return_index=True, return_inverse=True)
        pools = [unlabelled] * len(distinct)
    else:
        distinct = copies = np.arange(len(problems))
        pools = [np.flatnonzero(codes != HIDDEN) for codes in problems.codes]
    weights = draw_weights(views.shape[2], problems.classes[distinct], rng)
    for stage in ("first", "second", "whole"):
        rows = draw_batches(pools, steps.max(), rng)
        weights = SparseAutoencoder(weights, views, rows, steps[:, distinct], stage).run()
    weights = take(weights, copies)
    weights["output_bias"][:] = np.log(problems.priors.clip(1e-30))[:, None]
    return weights


def for_prediction(weights: Weights) -> Weights:
    """Leave out the decoders."""
    return {name: value for name, value in weights.items() if not name.startswith("undo")}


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
            trainer.validate_on(problems, problems.targets)
            self.weights_ = {LABELS_ONLY: trainer.run()}
            self.beliefs_ = {LABELS_ONLY: trainer.beliefs}
            self._cotrain(views, labels, problems, rng)

        def held_out(stage: str, target: str) -> np.ndarray:
            parts = [self._pool(stage, target, k, views[:, rows]) for k, rows in enumerate(folds)]
            return np.vstack(parts)

        return {stage: {t: held_out(stage, t) for t in labels.codes} for stage in self.weights_}

    def _cotrain(
        self, views: np.ndarray, labels: Labels, problems: Problems, rng: np.random.Generator
    ) -> None:
        from wayfolk.models.apps.view_training import BalancedCoTrainer

        choice, source = np.divmod(np.arange(len(self.thresholds) * len(problems)), len(problems))
        tried = problems[source]
        pool, batches = tried.draw_pool(self.rounds, rng)
        self.agreement_: dict[str, list[float]] = {target: [] for target in labels.codes}
        self.thresholds_: dict[str, float] = {}
        if not batches.all():
            return
        weights = take(self.weights_[LABELS_ONLY], source)
        rows, rounds = tried.draw_labelled(self.rounds, rng), np.array(self.rounds)
        trainer = BalancedCoTrainer(weights, views, rows, rounds, tried.codes)
        trainer.validate_on(tried, tried.targets * len(self.thresholds) + choice)
        thresholds = np.array(self.thresholds)[choice]
        weights = trainer.start(pool, thresholds).run()
        best = trainer.losses.reshape(-1, len(problems)).argmin(axis=0) * len(problems)
        best += np.arange(len(problems))
        self.weights_[COTRAINED] = take(weights, best)
        self.beliefs_[COTRAINED] = trainer.beliefs[best]
        chosen = thresholds[best][:: self.folds_].tolist()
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
