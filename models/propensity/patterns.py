"""A random forest over a few 0/1 inputs, kept as a table of its answer to every pattern."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor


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


class PatternForest(BaseEstimator):
    """A random forest on 0/1 columns, or with `products` on their pairwise products.

    Rows of one pattern and label are alike to a tree, so a bootstrap sample is a multinomial draw
    of their counts, and the cost does not grow with the rows. On 0/1 labels, squared error splits
    as Gini does.
    """

    def __init__(self, products: bool = False, trees: int = 100, seed: int = 0) -> None:
        self.products = products
        self.trees = trees
        self.seed = seed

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

    def chances(self, bits: np.ndarray) -> np.ndarray:
        return self.table_.clip(0, 1)[number_patterns(bits)]
