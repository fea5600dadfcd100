"""Applist2vec: word2vec over each person's apps in order of use."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from wayfolk.models.apps.counts import shares


class Applist2Vec(TransformerMixin, BaseEstimator):
    """CBOW with hierarchical softmax. A person is the mean of their apps' vectors."""

    def __init__(
        self, dimensions: int = 200, window: int = 4, epochs: int = 5, seed: int = 0
    ) -> None:
        self.dimensions = dimensions
        self.window = window
        self.epochs = epochs
        self.seed = seed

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
