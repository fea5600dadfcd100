"""Choosing among models, or combining them, as their out-of-fold predictions advise."""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor

from wayfolk.models.losses import logit_losses, sure_gain

Name = TypeVar("Name")


def choose_candidate(
    scores: dict[Name, np.ndarray], default: Name, errors: dict[Name, float] | None = None
) -> Name:
    """`default`, unless another's held-out scores, one a row, are higher by a standard error.

    `errors` asks more standard errors of some, such as those that cost more to run.
    """

    def lead(name: Name) -> float:
        return sure_gain(scores[name] - scores[default], (errors or {}).get(name, 1))

    return max(scores, key=lead)


def first_as_good_as_best(scores: dict[Name, np.ndarray]) -> Name:
    """The first candidate whose held-out scores are within one standard error of the best."""
    best = max(scores.values(), key=lambda rows: rows.mean().round(12))
    return next(name for name, rows in scores.items() if sure_gain(best - rows) <= 0)


def fit_mixture(losses: np.ndarray, prior_rows: np.ndarray) -> np.ndarray:
    """Weights for a mean of probabilities, by expectation-maximisation on held-out log losses.

    `losses` has a column a candidate, and `prior_rows` credits each with so many rows beforehand.
    A candidate that clearly beats the mixture is taken alone.

    >>> fit_mixture(-np.log([[0.9, 0.2], [0.2, 0.9]]), prior_rows=np.zeros(2))
    array([0.5, 0.5])
    """
    likelihoods, weights = np.exp(-losses), np.full(len(prior_rows), 1 / len(prior_rows))
    if not len(losses):
        return weights
    for _ in range(2000):
        weights = weights * (likelihoods.T @ (1 / (likelihoods @ weights))) + prior_rows
        weights /= weights.sum()
    options = np.vstack([weights, np.eye(len(weights))])
    return options[choose_candidate(dict(enumerate(np.log(options @ likelihoods.T))), default=0)]


class LogisticBlend(BaseEstimator):
    """A logistic regression on models' log odds, with no negative weight.

    A mild pull towards their plain mean keeps the weights steady where rows are few. The pull is
    on the weights' differences, so their sum is free to calibrate the result.
    """

    def fit(self, logits: np.ndarray, labels: np.ndarray) -> Self:
        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights, blended = values[:-1], logits @ values[:-1] + values[-1]
            errors, uneven = expit(blended) - labels, weights - weights.mean()
            excess = weights.sum() - 1
            loss = logit_losses(labels, blended).sum() + 15 * uneven @ uneven + excess**2
            return loss, np.append(logits.T @ errors + 30 * uneven + 2 * excess, errors.sum())

        count = logits.shape[1]
        start = np.append(np.full(count, 1 / count), 0)
        bounds = [(1e-3, None)] * count + [(None, None)]
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        self.weights_, self.start_ = found[:-1], float(found[-1])
        return self

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits @ self.weights_ + self.start_)


def number_patterns(bits: np.ndarray) -> np.ndarray:
    """Read each row of 0/1 as a binary number."""
    return bits.astype(np.int64) @ (1 << np.arange(bits.shape[1]))


def list_patterns(width: int) -> np.ndarray:
    """Every row of `width` bits, in the order of their numbers."""
    return (np.arange(1 << width)[:, None] >> np.arange(width) & 1).astype(np.float32)


def pairwise_products(outputs: np.ndarray) -> np.ndarray:
    """The product of each pair of columns: 28 of them for eight outputs."""
    first, second = np.triu_indices(outputs.shape[1], k=1)
    return outputs[:, first] * outputs[:, second]


@dataclass(eq=False, repr=False)
class PatternForest(BaseEstimator):
    """A random forest on 0/1 columns, or with `products` on their pairwise products.

    It is kept as a table of its answer to every pattern. Rows of one pattern and label are alike
    to a tree, so a bootstrap sample is a multinomial draw of their counts, and the cost does not
    grow with the rows. On 0/1 labels, squared error splits as Gini does.
    """

    products: bool = False
    trees: int = 100
    seed: int = 0

    def fit(self, bits: np.ndarray, labels: np.ndarray) -> Self:
        patterns = list_patterns(bits.shape[1])
        inputs = np.ascontiguousarray(pairwise_products(patterns) if self.products else patterns)
        cells, counts = np.unique(2 * number_patterns(bits) + labels, return_counts=True)
        rng = np.random.RandomState(self.seed)
        tree = DecisionTreeRegressor(max_features="sqrt", random_state=rng)
        self.table_ = np.zeros(len(patterns))
        for drawn in rng.multinomial(len(labels), counts / len(labels), size=self.trees):
            tree.fit(inputs[cells // 2], cells % 2, sample_weight=drawn, check_input=False)
            self.table_ += tree.predict(inputs, check_input=False) / self.trees
        return self

    def probabilities(self, bits: np.ndarray) -> np.ndarray:
        return self.table_.clip(0, 1)[number_patterns(bits)]
