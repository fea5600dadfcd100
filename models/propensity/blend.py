"""The estimator of `auto`: varied learners, bagged over folds, under a calibrating top level."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from wayfolk.models.folds import fold_rows
from wayfolk.models.losses import logit_losses
from wayfolk.models.mrmr import Criterion
from wayfolk.models.parallel import in_threads, over_folds
from wayfolk.models.propensity.binary import PropensityClassifier, take_rows
from wayfolk.models.propensity.derived import DerivedColumns
from wayfolk.models.propensity.portfolio import PORTFOLIO, Fold, Recipe, at_rate, fit_recipe

DEFAULT_RECIPES = at_rate(
    {name: PORTFOLIO[name] for name in ("plain trees", "logistic regression")}, 0.1
)


def fit_top(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """A logistic regression on the learners' log odds, with no negative weight.

    A mild pull towards their plain mean keeps the weights steady where rows are few. The pull is
    on the weights' differences, so their sum is free to calibrate the result.
    """
    count = logits.shape[1]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, blended = values[:-1], logits @ values[:-1] + values[-1]
        errors, uneven = expit(blended) - labels, weights - weights.mean()
        loss = logit_losses(labels, blended).sum() + 15 * uneven @ uneven + (weights.sum() - 1) ** 2
        slopes = logits.T @ errors + 30 * uneven + 2 * (weights.sum() - 1)
        return loss, np.append(slopes, errors.sum())

    start, bounds = np.append(np.full(count, 1 / count), 0), [(1e-3, None)] * count + [(None, None)]
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:-1], float(found[-1])


def derive_fold(
    columns: DerivedColumns,
    matrix: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
) -> tuple[DerivedColumns, Fold]:
    """Fit `columns` on a split's training rows alone, and apply it to both sides."""
    training, rest = split
    derived = columns.fit_transform(take_rows(matrix, training), labels[training], groups[training])
    held_out = (columns.transform(take_rows(matrix, rest)), labels[rest]) if len(rest) else None
    return columns, Fold(derived, labels[training], held_out, len(columns.kept_))


class Member(BaseEstimator):
    """One set of training rows' columns and learners, with its share of the say."""

    def __init__(self, columns: DerivedColumns, learners: list[Any], share: float) -> None:
        self.columns = columns
        self.learners = learners
        self.share = share


class CalibratedBlend(PropensityClassifier):
    """Train each of `recipes` in every fold, and weigh them by their out-of-fold log odds.

    Each fold derives its own columns, from the `n_features` that mRMR picks or from all. The
    folds' models together are the model.
    """

    members_: list[Member]

    def __init__(
        self,
        recipes: dict[str, Recipe] | None = None,
        n_features: int | None = None,
        criterion: Criterion = "quotient",
        folds: int = 4,
        seed: int = 0,
    ) -> None:
        self.recipes = recipes
        self.n_features = n_features
        self.criterion = criterion
        self.folds = folds
        self.seed = seed

    def refit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        """Train the learners once more, on all these rows, and give them half of the say."""
        matrix, labels = self._encode(X), self._encode_labels(y)
        rows = np.arange(len(labels))
        with threadpool_limits(1):
            columns, fold = self._derive(matrix, labels, groups, (rows, rows[:0]))
            learners = over_folds(
                fit_recipe, [(recipe, fold, self.seed) for recipe in self.recipes_.values()]
            )
        halved = [Member(old.columns, old.learners, old.share / 2) for old in self.members_]
        self.members_ = [*halved, Member(columns, learners, 0.5)]
        return self

    def _derive(self, matrix: np.ndarray, labels: np.ndarray, groups: Any, split: tuple) -> tuple:
        columns = DerivedColumns(
            self.encoder_.category_positions_, self.n_features, self.criterion, self.seed
        )
        groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
        return derive_fold(columns, matrix, labels, groups, split)

    def _fit_matrix(
        self, matrix: np.ndarray, labels: np.ndarray, folds: np.ndarray, groups: Any
    ) -> dict[str, np.ndarray]:
        recipes, splits = dict(self.recipes or DEFAULT_RECIPES), fold_rows(folds)
        derived = in_threads(lambda split: self._derive(matrix, labels, groups, split), splits)
        fitted = over_folds(
            fit_recipe,
            [
                (recipe, fold, self.seed + k)
                for recipe in recipes.values()
                for k, (_, fold) in enumerate(derived)
            ],
        )
        logits, learners = np.zeros((len(labels), len(recipes))), {}
        for position, name in enumerate(recipes):
            learners[name] = fitted[position * len(splits) : (position + 1) * len(splits)]
            if recipes[name]["kind"] == "trees":
                recipes[name] = recipes[name] | {"rounds": int(1.15 * cut_together(learners[name]))}
            for learner, (_, fold), (_, rows) in zip(learners[name], derived, splits, strict=True):
                logits[rows, position] = learner.logits(fold.held_out[0])
        weights, _ = fit_top(logits, labels)
        is_used = weights >= min(0.05 * weights.sum(), weights.max())
        self.recipes_ = {
            name: recipes[name] for name, used in zip(recipes, is_used, strict=True) if used
        }
        self.weights_, self.start_ = fit_top(logits[:, is_used], labels)
        self.members_ = [
            Member(columns, [learners[name][fold] for name in self.recipes_], 1 / len(splits))
            for fold, (columns, _) in enumerate(derived)
        ]
        scores = expit(logits[:, is_used] @ self.weights_ + self.start_)
        return {"score": scores, **dict(zip(recipes, expit(logits.T), strict=True))}

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        logits = np.full(len(matrix), self.start_)
        for member in self.members_:
            derived = member.columns.transform(matrix)
            for learner, weight in zip(member.learners, self.weights_, strict=True):
                logits += member.share * weight * learner.logits(derived)
        return expit(logits)

    def _explain_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """The member that saw the most rows speaks for all, which are trained alike."""
        member = self.members_[-1]
        derived = member.columns.transform(matrix)
        effects = np.zeros_like(derived)
        for learner, weight in zip(member.learners, self.weights_, strict=True):
            part = learner.explain(derived)
            effects[:, : part.shape[1]] += np.float32(weight) * part
        return member.columns.credit(effects)


def cut_together(folds: list[Any]) -> int:
    """Cut every fold's trees at the round that is best for all, so that none suits its own rows."""
    longest = max(len(trees.losses_) for trees in folds)
    curves = [np.pad(trees.losses_, (0, longest - len(trees.losses_)), "edge") for trees in folds]
    rounds = int(np.sum(curves, axis=0).argmin()) + 1
    for trees in folds:
        trees.keep_rounds(rounds)
    return rounds
