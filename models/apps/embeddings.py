"""Apps as vectors, learnt without labels: principal axes, and the paper's Applist2vec."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, TransformerMixin

from wayfolk.models.apps.features import shares


@dataclass(eq=False, repr=False)
class AppEmbedding(TransformerMixin, BaseEstimator):
    """The principal axes of a people-by-apps matrix whose commonest apps come first.

    Only the first `max_apps` take part, which keeps their covariance small enough to solve exactly.
    Rows are projected without centring, so a person with no app is at the origin.
    """

    dimensions: int = 256
    max_apps: int = 2000

    def fit(self, X: sparse.csr_array, y: None = None) -> Self:
        common = X[:, : self.max_apps].astype(np.float64)
        mean, width = common.mean(axis=0), common.shape[1]
        covariance = (common.T @ common).toarray() / X.shape[0] - np.outer(mean, mean)
        first = max(width - self.dimensions, 0)
        variances, axes = linalg.eigh(covariance, subset_by_index=(first, width - 1))
        axes = axes[:, variances > 1e-9][:, ::-1]
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        self.axes_ = np.ascontiguousarray(axes * signs, dtype=np.float32)
        return self

    def transform(self, X: sparse.csr_array) -> np.ndarray:
        return X[:, : self.max_apps] @ self.axes_


@dataclass(eq=False, repr=False)
class Applist2Vec(TransformerMixin, BaseEstimator):
    """CBOW with hierarchical softmax. A person is the mean of their apps' vectors."""

    dimensions: int = 200
    window: int = 4
    epochs: int = 5
    seed: int = 0

    def fit(
        self,
        X: sparse.csr_array,
        y: None = None,
        uses: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Self:
        """Learn from `uses`, the person and the app of each launch in order, and installs `X`.

        A person with no launches contributes their installed apps in a random order.
        """
        from gensim.models import Word2Vec

        self.vectors_ = np.zeros((X.shape[1], self.dimensions), dtype=np.float32)
        people, apps = self._list_tokens(X, uses)
        if len(np.unique(apps)) < 2:
            return self
        words = np.arange(X.shape[1]).astype(str).astype(object)[apps]
        sentences = list(
            map(np.ndarray.tolist, np.split(words, np.flatnonzero(np.diff(people)) + 1))
        )
        model = Word2Vec(
            sentences,
            vector_size=self.dimensions,
            window=self.window,
            shrink_windows=False,
            sg=0,
            hs=1,
            negative=0,
            min_count=1,
            sample=0,
            epochs=self.epochs,
            seed=self.seed,
            workers=1,
        )
        self.vectors_[np.array(model.wv.index_to_key, dtype=np.int64)] = model.wv.vectors
        return self

    def transform(self, X: sparse.csr_array) -> np.ndarray:
        return shares(X) @ self.vectors_

    def _list_tokens(
        self, installed: sparse.csr_array, uses: tuple[np.ndarray, np.ndarray] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        users, used = uses or (np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int32))
        owners, owned = installed.nonzero()
        idle = np.flatnonzero(~np.isin(owners, users))
        idle = np.random.default_rng(self.seed).permutation(idle)
        people, apps = np.r_[users, owners[idle]], np.r_[used, owned[idle]]
        order = np.argsort(people, kind="stable")
        return people[order], apps[order]
