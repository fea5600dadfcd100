"""The paper's three-level stack of classifiers with fused outputs (TMPBEF)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from wayfolk.models.encoding import Standardizer
from wayfolk.models.folds import fold_rows
from wayfolk.models.mrmr import Criterion, bin_columns, rank_features
from wayfolk.models.parallel import in_threads, over_folds
from wayfolk.models.propensity.adaboost import AdaBoost
from wayfolk.models.propensity.binary import PropensityClassifier, take_rows
from wayfolk.models.propensity.neighbours import NearestNeighbours
from wayfolk.models.propensity.patterns import PatternForest
from wayfolk.models.propensity.smooth import Logistic
from wayfolk.models.propensity.trees import BoostedTrees

LEARNERS = ("logistic regression", "nearest neighbours", "LightGBM", "AdaBoost")
FOREST = "random forest"
Settings = dict[str, dict[str, Any]]


def make_learner(name: str, settings: Settings | None, seed: int) -> Any:
    """One of `LEARNERS`, unfitted, with its entry in `settings`."""
    chosen = dict((settings or {}).get(name, {}))
    if name == "LightGBM":
        rounds = chosen.pop("rounds", 100)
        return BoostedTrees(chosen, rounds, seed)
    if name == "AdaBoost":
        return AdaBoost(**chosen)
    return NearestNeighbours(**chosen) if name == "nearest neighbours" else Logistic(**chosen)


def fit_learner(
    learner: Any, matrix: np.ndarray, labels: np.ndarray, split: tuple[np.ndarray, np.ndarray]
) -> tuple[Any, np.ndarray]:
    """Fit on a split's training rows. Return the learner, and its chances for the others."""
    training, held_out = split
    learner.fit(take_rows(matrix, training), labels[training])
    return learner, learner.chances(take_rows(matrix, held_out))


def harden(chances: np.ndarray) -> np.ndarray:
    """The paper's classifiers hand on a class, not a probability."""
    return (chances > 0.5).astype(np.float32)


def beside(*matrices: np.ndarray) -> np.ndarray:
    return np.vstack([matrix.T for matrix in matrices]).T


class PaperColumns(BaseEstimator):
    """The paper's preparation: pick columns by mRMR, fill gaps with 0, clip and standardise."""

    def __init__(
        self, n_features: int, criterion: Criterion, category_positions: list[int]
    ) -> None:
        self.n_features = n_features
        self.criterion = criterion
        self.category_positions = category_positions

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        codes = bin_columns(matrix, self.category_positions)
        self.order_, _ = rank_features(codes, labels, self.n_features, self.criterion)
        self.standardizer_ = Standardizer().fit(np.nan_to_num(matrix[:, self.order_]))
        return self

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        return self.standardizer_.transform(np.nan_to_num(matrix[:, self.order_]))


class ThreeLevelStack(PropensityClassifier):
    """Four classifiers, the same four again with their outputs, and a forest on the products.

    Level 1 sees the `n_features` columns that mRMR picks. Level 2 sees those and level 1's
    out-of-fold 0/1 outputs. Level 3 sees the 28 pairwise products of the eight outputs. Each fold
    picks its own columns. `settings` holds each learner's tuned parameters, by name.
    """

    def __init__(
        self,
        n_features: int = 15,
        criterion: Criterion = "quotient",
        settings: Settings | None = None,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self.n_features = n_features
        self.criterion = criterion
        self.settings = settings
        self.folds = folds
        self.seed = seed

    def refit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        """Learn from more rows with the same settings."""
        return self.fit(X, y, groups)

    def prepare(self, X: Any) -> np.ndarray:
        """The standardised columns that level 1 sees."""
        return self.preparation_.transform(self._encode(X))

    def _fit_matrix(
        self, matrix: np.ndarray, labels: np.ndarray, folds: np.ndarray, groups: Any
    ) -> dict[str, np.ndarray]:
        # The last "fold" trains on every row and holds none out: it is the one that is kept.
        splits = [*fold_rows(folds), (np.arange(len(labels)), np.arange(0))]
        columns = self.n_features, self.criterion, self.encoder_.category_positions_
        preparations = in_threads(
            lambda split: PaperColumns(*columns).fit(take_rows(matrix, split[0]), labels[split[0]]),
            splits,
        )
        self.preparation_ = preparations[-1]
        self.levels_: list[list[Any]] = []
        views = [preparation.transform(matrix) for preparation in preparations]
        first = self._fit_level(views, labels, splits)
        second = self._fit_level([beside(view, harden(first)) for view in views], labels, splits)
        bits, scores = harden(beside(first, second)), np.zeros(len(labels))
        for training, held_out in splits:
            self.top_ = PatternForest(True, seed=self.seed).fit(bits[training], labels[training])
            scores[held_out] = self.top_.chances(bits[held_out])
        return {"score": scores, **dict(zip(LEARNERS, first.T, strict=True))}

    def _fit_level(self, views: list[np.ndarray], labels: np.ndarray, splits: list) -> np.ndarray:
        fitted = over_folds(
            fit_learner,
            [
                (make_learner(name, self.settings, self.seed), view, labels, split)
                for view, split in zip(views, splits, strict=True)
                for name in LEARNERS
            ],
        )
        self.levels_.append([learner for learner, _ in fitted[-len(LEARNERS) :]])
        chances = np.zeros((len(labels), len(LEARNERS)))
        for position, (_, answers) in enumerate(fitted):
            fold, column = divmod(position, len(LEARNERS))
            chances[splits[fold][1], column] = answers
        return chances

    def _ask(self, level: int, view: np.ndarray) -> np.ndarray:
        return np.column_stack([learner.chances(view) for learner in self.levels_[level]])

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        view = self.preparation_.transform(matrix)
        first = harden(self._ask(0, view))
        return self.top_.chances(beside(first, harden(self._ask(1, beside(view, first)))))

    def _explain_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Level 1's LightGBM speaks for the stack, whose upper levels see only 0s and 1s."""
        effects = np.zeros(matrix.shape, dtype=np.float32)
        trees = self.levels_[0][LEARNERS.index("LightGBM")]
        effects[:, self.preparation_.order_] = trees.explain(self.preparation_.transform(matrix))
        return effects
