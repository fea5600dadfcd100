"""Stacked two-class models of a frame: levels of learners, each fed by those below out of fold."""

from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d
from threadpoolctl import threadpool_limits

from wayfolk.cores import available_cores
from wayfolk.models.blending import LogisticBlend, PatternForest, choose_candidate
from wayfolk.models.encoding import FrameEncoder, as_frame
from wayfolk.models.folds import Split, assign_folds, cross_fit, fold_rows, in_row_order, take_rows
from wayfolk.models.learners import (
    AdaBoost,
    Logistic,
    NearestNeighbours,
    Standardized,
    explain_logits,
    predict_logits,
)
from wayfolk.models.losses import log_losses
from wayfolk.models.mrmr import Criterion
from wayfolk.models.parallel import in_batches, in_threads, over_folds
from wayfolk.models.preparation import DerivedColumns, PaperColumns
from wayfolk.models.trees import BoostedTrees, cut_at_best_round

Learners = dict[str, Any]  # by name
Settings = dict[str, dict[str, Any]]  # each of the paper's learners' parameters, by its name

BATCH_ROWS = 8192  # scored at a time: few enough that what is derived from them stays in the cache
FEW_ROWS = 64  # no library starts threads for these, and limiting them takes longer
AMPLE_ROWS = 25_000  # on so many, the folds' models add nothing to one on all the rows but time
PAPER_LEARNERS = ("logistic regression", "nearest neighbours", "LightGBM", "AdaBoost")
PLAIN_TREES = BoostedTrees(
    {"max_bin": 127, "min_data_in_leaf": 10, "lambda_l2": 0.1, "feature_fraction": 0.4}, 1000
)
LOGISTIC = Standardized(Logistic(C=0.05, tol=5e-4))


def uses_ratios(learner: Any) -> bool:
    return isinstance(learner, BoostedTrees) and learner.uses_ratios


@dataclass(frozen=True)
class Inputs:
    """Prepared rows, whose ratios start at column `plain`."""

    matrix: np.ndarray
    plain: int

    @classmethod
    def through(cls, columns: Any, matrix: np.ndarray) -> Self:
        return cls(columns.transform(matrix), len(columns.kept_))

    def of(self, learner: Any) -> np.ndarray:
        """The columns that this learner takes."""
        return self.matrix if uses_ratios(learner) else self.matrix[:, : self.plain]

    def beside(self, outputs: np.ndarray) -> "Inputs":
        """These rows with a level's outputs as further plain columns."""
        plain, ratios = np.split(self.matrix.T, [self.plain])
        columns = np.vstack([plain, outputs.T, ratios], dtype=np.float32)
        return Inputs(columns.T, self.plain + outputs.shape[1])


@dataclass(frozen=True)
class Fold:
    """Both sides of a split, through `columns` that were fitted on its training rows alone."""

    columns: Any
    training: Inputs
    labels: np.ndarray
    held_out: Inputs
    held_out_labels: np.ndarray

    @classmethod
    def of(
        cls, columns: Any, matrix: np.ndarray, labels: np.ndarray, groups: Any, split: Split
    ) -> Self:
        rows, others = split
        groups = None if groups is None else np.asarray(groups)[rows]
        training = columns.fit_transform(take_rows(matrix, rows), labels[rows], groups)
        rest = Inputs.through(columns, take_rows(matrix, others))
        return cls(columns, Inputs(training, rest.plain), labels[rows], rest, labels[others])

    def beside(self, outputs: np.ndarray, split: Split) -> Self:
        """The fold for the next level, given every row's out-of-fold outputs of this one."""
        training = self.training.beside(outputs[split[0]])
        return replace(self, training=training, held_out=self.held_out.beside(outputs[split[1]]))

    def fit(self, learner: Any, seed: int, stops_early: bool = False) -> Any:
        """Train a copy. With `stops_early`, trees stop when the held-out rows no longer gain."""
        seeds = [name for name in learner.get_params() if name.endswith(("seed", "random_state"))]
        learner = clone(learner).set_params(**dict.fromkeys(seeds, seed))
        if stops_early and isinstance(learner, BoostedTrees):
            held_out = self.held_out.of(learner), self.held_out_labels
            return learner.fit(self.training.of(learner), self.labels, held_out)
        return learner.fit(self.training.of(learner), self.labels)

    def predict(self, learner: Any) -> np.ndarray:
        """A fitted learner's log odds for the held-out rows."""
        return predict_logits(learner, self.held_out.of(learner))


@dataclass(eq=False, repr=False)
class Member(BaseEstimator):
    """The columns and the levels of learners from one set of training rows, and their weight."""

    columns: Any
    levels: list[Learners]
    share: float


@dataclass(eq=False, repr=False)
class Stack(ClassifierMixin, BaseEstimator):
    """`learners` on each of `levels` - 1 levels, under a top level that blends and calibrates.

    A learner is one of this package's, or any scikit-learn classifier that takes gaps or is wrapped
    in `Standardized`. Each level sees the features and the out-of-fold log odds of those below.
    Each fold picks its own `n_features` by mRMR, and the folds' models together are the model.
    With `prune`, learners of little weight are dropped, and so are levels that do not clearly
    lower the out-of-fold log loss. `levels_` says how many stayed.

    >>> import polars as pl
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> people = pl.DataFrame({"bill": np.arange(100.0), "plan": ["gold", "basic"] * 50})
    >>> stack = Stack({"tree": DecisionTreeClassifier(), "line": LOGISTIC}, levels=3)
    >>> stack.fit(people, people["bill"] > 60).predict(people[[5, 95]])
    array([False,  True])
    """

    is_bagged: ClassVar[bool] = True

    learners: Learners | None = None
    levels: int = 2
    n_features: int | None = None
    criterion: Criterion = "quotient"
    prune: bool = True
    folds: int = 4
    seed: int = 0

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        """Learn from a frame or an array. Rows that share a value of `groups` share a fold."""
        self.fit_out_of_fold(X, y, groups)
        return self

    def fit_out_of_fold(
        self, X: Any, y: Any, groups: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Fit. Return out-of-fold probabilities: the stack's as "score", and level 1's by name."""
        if self.levels < 2:
            raise ValueError("levels counts the top level too, so it must be 2 or more.")
        frame, labels = as_frame(self, X, reset=True), self._encode_labels(y)
        check_consistent_length(frame, labels)
        self.encoder_ = FrameEncoder().fit(frame)
        splits = fold_rows(assign_folds(labels, self.folds, self.seed, groups))
        if not self.is_bagged:
            splits.append((np.arange(len(labels)), np.arange(0)))
        with threadpool_limits(1):
            folds = self._prepare(self.encoder_.transform(frame), labels, groups, splits)
            return self._fit_levels(folds, splits, labels)

    def refit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        """Learn from more rows. Level 1 is trained once on them all, and takes half the weight; or,
        from `AMPLE_ROWS` on, all of it.

        A further level needs out-of-fold inputs for the new rows too, so it starts afresh.
        """
        if self.levels_ > 2:
            return self.fit(X, y, groups)
        matrix, labels = self._encode(X), self._encode_labels(y)
        with threadpool_limits(1):
            [fold] = self._prepare(matrix, labels, groups, [(np.arange(len(labels)), np.arange(0))])
            fitted = over_folds(fold.fit, [(each, self.seed) for each in self.learners_.values()])
        level = dict(zip(self.learners_, fitted, strict=True))
        halved = [Member(old.columns, old.levels, old.share / 2) for old in self.members_]
        kept = halved if len(labels) < AMPLE_ROWS else []
        self.members_: list[Member] = [*kept, Member(fold.columns, [level], 0.5 if kept else 1)]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities = self._in_batches(self._predict_matrix, X)
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def explain(self, X: Any) -> np.ndarray:
        """How far each column moved each row's log odds from the average row's, in level 1."""
        return self._in_batches(self._explain_matrix, X)

    def weigh_learners(self) -> dict[str, float]:
        """Each learner's weight in the top level, over all the levels that it is on."""
        weights = self.top_.weights_.reshape(-1, len(self.learners_)).sum(axis=0)
        return dict(zip(self.learners_, weights.tolist(), strict=True))

    def make_columns(self, category_positions: list[int]) -> Any:
        """The unfitted preparation of one fold's columns."""
        settings = category_positions, self.n_features, self.criterion, self.seed
        has_use = not self.learners or any(map(uses_ratios, self.learners.values()))
        return DerivedColumns(*settings, finds_ratios=has_use)

    def _list_learners(self) -> Learners:
        return dict(self.learners or {"plain trees": PLAIN_TREES, "logistic regression": LOGISTIC})

    def _hand_on(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def _fit_top(self, outputs: np.ndarray, labels: np.ndarray, splits: list[Split]) -> tuple:
        top = LogisticBlend().fit(outputs, labels)
        return top, top.probabilities(outputs)

    def _prepare(
        self, matrix: np.ndarray, labels: np.ndarray, groups: Any, splits: list[Split]
    ) -> list[Fold]:
        columns = self.make_columns(self.encoder_.category_positions_)
        return in_threads(
            lambda split: Fold.of(clone(columns), matrix, labels, groups, split), splits
        )

    def _fit_levels(
        self, folds: list[Fold], splits: list[Split], labels: np.ndarray
    ) -> dict[str, np.ndarray]:
        learners = self._list_learners()
        fitted, logits, settled = self._fit_level(learners, folds, splits)
        first = dict(zip(learners, expit(logits.T), strict=True))
        if self.prune:
            weights = LogisticBlend().fit(logits, labels).weights_
            is_used = weights >= min(0.05 * weights.sum(), weights.max())
            learners, logits = dict(compress(learners.items(), is_used)), logits[:, is_used]
        self.learners_ = {name: settled[name] for name in learners}
        levels, outputs = [fitted], [self._hand_on(logits)]
        for _ in range(2, self.levels):
            folds = [fold.beside(outputs[-1], splits[k]) for k, fold in enumerate(folds)]
            fitted, logits, _ = self._fit_level(learners, folds, splits)
            levels.append(fitted)
            outputs.append(self._hand_on(logits))
        scores = self._choose_top(outputs, labels, splits)
        kept = range(len(folds)) if self.is_bagged else [-1]
        self.members_ = []
        for k in kept:
            own = [{name: level[name][k] for name in learners} for level in levels]
            self.members_.append(Member(folds[k].columns, own[: self.levels_ - 1], 1 / len(kept)))
        return {"score": scores, **first}

    def _fit_level(
        self, learners: Learners, folds: list[Fold], splits: list[Split]
    ) -> tuple[dict[str, list[Any]], np.ndarray, Learners]:
        """Each learner's model in each fold, their out-of-fold log odds, and how to refit it."""
        calls = [
            (fold, learner, self.seed + k, self.is_bagged)
            for learner in learners.values()
            for k, fold in enumerate(folds)
        ]
        models = iter(over_folds(Fold.fit, calls))
        fitted = {name: list(islice(models, len(folds))) for name in learners}
        settled = {name: clone(learner) for name, learner in learners.items()}
        for name, learner in settled.items():
            if self.is_bagged and isinstance(learner, BoostedTrees):
                # All the rows have use for more rounds than a fold's.
                learner.set_params(rounds=int(1.15 * cut_at_best_round(fitted[name])))
        logits = [
            in_row_order(over_folds(Fold.predict, zip(folds, models, strict=True)), splits)
            for models in fitted.values()
        ]
        return fitted, np.column_stack(logits), settled

    def _choose_top(
        self, outputs: list[np.ndarray], labels: np.ndarray, splits: list[Split]
    ) -> np.ndarray:
        """Put the top on as many levels as pay, and return its out-of-fold probabilities."""
        counts = range(2, self.levels + 1) if self.prune else [self.levels]
        tops = {n: self._fit_top(np.hstack(outputs[: n - 1]), labels, splits) for n in counts}
        merits = {n: -log_losses(labels, scores) for n, (_, scores) in tops.items()}
        # Two standard errors, since a level's inputs were fitted on its held-out rows' labels.
        self.levels_: int = choose_candidate(merits, counts[0], dict.fromkeys(counts, 2))
        self.top_, scores = tops[self.levels_]
        return scores

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        outputs = sum(member.share * self._ask(member, matrix) for member in self.members_)
        return self.top_.probabilities(outputs)

    def _ask(self, member: Member, matrix: np.ndarray) -> np.ndarray:
        inputs = Inputs.through(member.columns, matrix)
        outputs: list[np.ndarray] = []
        for level in member.levels:
            inputs = inputs.beside(outputs[-1]) if outputs else inputs
            logits = [predict_logits(learner, inputs.of(learner)) for learner in level.values()]
            outputs.append(self._hand_on(np.column_stack(logits)))
        return np.hstack(outputs)

    def _explain_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """The member that saw the most rows speaks for all, which are trained alike.

        Under a top that has no weights, LightGBM speaks for the learners.
        """
        member = self.members_[-1]
        inputs = Inputs.through(member.columns, matrix)
        effects = np.zeros_like(inputs.matrix)
        for name, weight in (self.weigh_learners() or {"LightGBM": 1.0}).items():
            learner = member.levels[0][name]
            part = explain_logits(learner, inputs.of(learner))
            effects[:, : part.shape[1]] += np.float32(weight) * part
        return member.columns.credit(effects, matrix.shape[1])

    def _in_batches(self, work: Any, X: Any) -> np.ndarray:
        check_is_fitted(self)
        frame = as_frame(self, X, reset=False)

        def take(rows: slice) -> np.ndarray:
            return work(self.encoder_.transform(frame[rows]))

        if len(frame) <= FEW_ROWS:
            return take(slice(None))
        size = min(BATCH_ROWS, max(1024, -(-len(frame) // available_cores())))
        with threadpool_limits(1):
            return np.concatenate(in_batches(take, len(frame), size))

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.encoder_.transform(as_frame(self, X, reset=False))

    def _encode_labels(self, y: Any) -> np.ndarray:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported.")
        if len(self.classes_) < 2:
            raise ValueError("The labels hold one class only; two are needed.")
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


class ThreeLevelStack(Stack):
    """The outbound paper's stack (TMPBEF): four classifiers, the same four again, and a forest.

    Level 1 sees the `n_features` columns that mRMR picks. Level 2 sees those and level 1's
    out-of-fold 0/1 outputs. Level 3 sees the 28 pairwise products of the eight outputs. The model
    is trained on all the rows. `settings` holds each learner's tuned parameters, by name.

    >>> bills = np.arange(100.0)[:, None]
    >>> ThreeLevelStack(folds=2).fit(bills, bills[:, 0] > 60).predict([[5], [95]])
    array([False,  True])
    """

    is_bagged, levels, prune = False, 3, False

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

    def prepare(self, X: Any) -> np.ndarray:
        """The standardised columns that level 1 sees."""
        return self.members_[0].columns.transform(self._encode(X))

    def weigh_learners(self) -> dict[str, float]:
        return {}

    def make_columns(self, category_positions: list[int]) -> Any:
        return PaperColumns(category_positions, self.n_features, self.criterion, self.seed)

    def make_learner(self, name: str, **changed: Any) -> Any:
        """One of `PAPER_LEARNERS`, unfitted, with its entry in `settings`."""
        settings = (self.settings or {}).get(name, {}) | changed
        if name == "LightGBM":
            rounds = settings.pop("rounds", 100)
            return BoostedTrees(settings, rounds, self.seed)
        others = {"AdaBoost": AdaBoost, "nearest neighbours": NearestNeighbours}
        return others.get(name, Logistic)(**settings)

    def _list_learners(self) -> Learners:
        return {name: self.make_learner(name) for name in PAPER_LEARNERS}

    def _hand_on(self, logits: np.ndarray) -> np.ndarray:
        return (logits > 0).astype(np.float32)

    def _fit_top(self, outputs: np.ndarray, labels: np.ndarray, splits: list[Split]) -> tuple:
        def fit_forest(rows: np.ndarray, others: np.ndarray) -> tuple[PatternForest, np.ndarray]:
            forest = PatternForest(products=True, seed=self.seed).fit(outputs[rows], labels[rows])
            return forest, forest.probabilities(outputs[others])

        forests, scores = cross_fit(fit_forest, splits)
        return forests[-1], scores
