"""Everything that is learnt from app use without labels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import AgglomerativeClustering
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from wayfolk.frames import list_commonest
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.encoding import FrameEncoder, Standardizer

ACTIVITY, PROFILE = "activity: ", "profile: "  # what starts the names of a frame's plain columns
MAX_APPS = 30_000
CATEGORIES = 38
MAX_CATEGORIES = 100
VIEW_NAMES = {
    "time": ("Installed apps", "Time of use"),
    "share": ("Installed apps", "Share of uses"),
    "halves": ("First half of the apps", "Second half of the apps"),
}


class AppCounts(NamedTuple):
    """People by apps."""

    installed: sparse.csr_array
    launches: sparse.csr_array
    seconds: sparse.csr_array


def code_lists(lists: pl.Series, known: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The row of each item of `lists`, and its position in `known` or -1."""
    rows = np.repeat(np.arange(len(lists), dtype=np.int32), lists.list.len().fill_null(0))
    items = flatten(lists).cast(pl.Enum(known), strict=False)
    return rows, items.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def flatten(lists: pl.Series) -> pl.Series:
    """The items of all the lists, with nothing for an empty one."""
    return lists.filter(lists.list.len() > 0).explode()


def count_apps(people: pl.DataFrame, apps: list[str]) -> AppCounts:
    """Read the parallel lists `apps`, `launches` and `seconds`. Unknown apps are left out."""
    rows, columns = code_lists(people["apps"], apps)
    known = columns >= 0

    def spread(values: np.ndarray) -> sparse.csr_array:
        kept = known & (values > 0)
        entries = values[kept].astype(np.float32), (rows[kept], columns[kept])
        return sparse.csr_array(entries, shape=(len(people), len(apps)))

    launches, seconds = (flatten(people[name]).to_numpy() for name in ("launches", "seconds"))
    return AppCounts(spread(np.ones(len(rows))), spread(launches), spread(seconds))


def scale(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply by a row or a column of factors."""
    return sparse.csr_array(matrix * factors.astype(np.float32))


@dataclass(eq=False, repr=False)
class AppEncoder(BaseEstimator):
    """Turn a frame with one row a person into `AppFeatures`.

    The frame has the parallel lists `apps`, `launches` and `seconds`, the list `sequence` of apps
    in order of use, and columns whose names start with `ACTIVITY` or `PROFILE`. Apps that fewer
    than `min_installs` people have are dropped, unless that leaves most people with none.
    """

    min_installs: int = 5
    dimensions: int = 0
    applist2vec: bool = False
    views: Literal["categories", "embeddings"] | None = None
    seed: int = 0

    def fit(self, people: pl.DataFrame, catalog: pl.DataFrame | None = None) -> Self:
        """`catalog` has a row for each `app_id` and `category`."""
        self._list_apps(people)
        self._list_categories(catalog)
        counts = count_apps(people, self.apps_)
        self.has_launches_, self.has_seconds_ = counts.launches.nnz > 0, counts.seconds.nnz > 0
        self.idf_ = np.log(len(people) / counts.installed.sum(axis=0))
        self.activity_ = ColumnScaler(ACTIVITY).fit(self._add_categories(people, counts))
        self.profile_ = ColumnScaler(PROFILE).fit(people)
        if self.dimensions:
            self.embedding_ = AppEmbedding(self.dimensions).fit(self._weigh(counts)[0])
        if self.applist2vec:
            users, used = code_lists(people["sequence"], self.apps_)
            uses = users[used >= 0], used[used >= 0]
            self.vectors_ = Applist2Vec(seed=self.seed).fit(counts.installed, uses=uses)
        if self.views:
            self.views_ = TwoViews(self.views == "embeddings").fit(counts, self.membership_)
        return self

    def transform(self, people: pl.DataFrame) -> AppFeatures:
        counts = count_apps(people, self.apps_)
        documents, lengths = self._weigh(counts)
        is_idle = counts.launches.sum(axis=1) == 0
        launches = counts.launches + scale(counts.installed, is_idle[:, None])
        none = np.empty((len(people), 0), dtype=np.float32)
        return AppFeatures(
            installed=counts.installed,
            launches=launches,
            frequencies=scale(normalize(launches, "l1"), self.idf_),
            documents=documents,
            lengths=lengths,
            embedding=self.embedding_.transform(documents) if self.dimensions else none,
            vectors=self.vectors_.transform(counts.installed) if self.applist2vec else none,
            activity=self.activity_.transform(self._add_categories(people, counts)),
            profile=self.profile_.transform(people),
            views=self.views_.transform(counts) if self.views else none,
        )

    def name_columns(self) -> list[str]:
        """The names of the columns of `activity`, `profile` and `vectors`, in that order."""
        names = [name.split(": ", 1)[1] for name in self.activity_.names_ + self.profile_.names_]
        dimensions = self.vectors_.dimensions if self.applist2vec else 0
        return names + [f"Applist2vec {dimension + 1}" for dimension in range(dimensions)]

    def _list_apps(self, people: pl.DataFrame) -> None:
        owned = flatten(people["apps"])
        common = list_commonest(owned, self.min_installs, MAX_APPS)
        rows, columns = code_lists(people["apps"], common)
        self.drops_rare_apps_ = 2 * len(np.unique(rows[columns >= 0])) >= len(people)
        self.apps_ = common if self.drops_rare_apps_ else list_commonest(owned, 1, MAX_APPS)

    def _list_categories(self, catalog: pl.DataFrame | None) -> None:
        if catalog is None:
            catalog = pl.DataFrame(schema={"app_id": pl.String, "category": pl.String})
        apps = pl.DataFrame({"app_id": self.apps_}).with_row_index("row")
        pairs = apps.join(catalog.select("app_id", "category").drop_nulls().unique(), on="app_id")
        self.categories_ = list_commonest(pairs["category"], 1, MAX_CATEGORIES)
        categories = pl.DataFrame([pl.Series("category", self.categories_, pl.String)])
        pairs = pairs.join(categories.with_row_index("column"), "category").sort("row", "column")
        entries = np.ones(len(pairs), dtype=np.float32), (pairs["row"], pairs["column"])
        self.membership_ = sparse.csr_array(entries, shape=(len(apps), len(categories)))

    def _weigh(self, counts: AppCounts) -> tuple[sparse.csr_array, np.ndarray]:
        weights = scale(counts.installed + 0.5 * counts.launches.log1p(), 1 + self.idf_)
        lengths = np.sqrt((weights * weights).sum(axis=1))[:, None].clip(1)
        return scale(weights, 1 / lengths), lengths

    def _add_categories(self, people: pl.DataFrame, counts: AppCounts) -> pl.DataFrame:
        apps, launches, seconds = ((matrix @ self.membership_).toarray() for matrix in counts)
        measures = {"apps": apps}
        if self.has_launches_:
            measures["launches"] = launches
        if self.has_seconds_:
            measures["seconds"] = seconds
            measures["seconds a launch"] = seconds / np.where(seconds > 0, launches, np.nan)
        return people.with_columns(
            pl.Series(f"{ACTIVITY}{measure} in {category}", values[:, position])
            for measure, values in measures.items()
            for position, category in enumerate(self.categories_)
        )


@dataclass(eq=False, repr=False)
class ColumnScaler(BaseEstimator):
    """Z-scores of the logarithms of numbers, and of 0/1 columns for categories.

    It takes the columns whose names start with `prefix`.
    """

    prefix: str

    def fit(self, frame: pl.DataFrame) -> Self:
        frame = frame.select(pl.selectors.starts_with(self.prefix))
        self.names_: list[str] = []
        if frame.width:
            self.encoder_ = FrameEncoder(min_count=15).fit(frame)
            positions = self.encoder_.category_positions_
            self.scaler_ = Standardizer(positions, max_levels=50).fit(self._encode(frame))
            self.names_ = [frame.columns[source] for source in self.scaler_.sources_]
        return self

    def transform(self, frame: pl.DataFrame) -> np.ndarray:
        if not self.names_:
            return np.empty((len(frame), 0), dtype=np.float32)
        return self.scaler_.transform(self._encode(frame))

    def _encode(self, frame: pl.DataFrame) -> np.ndarray:
        matrix = self.encoder_.transform(frame)
        damped = np.sign(matrix) * np.log1p(np.abs(matrix))
        positions = self.encoder_.category_positions_
        damped[:, positions] = matrix[:, positions]
        return damped


@dataclass(eq=False, repr=False)
class TwoViews(BaseEstimator):
    """Apps per category, beside the mean time per use in each.

    Without durations the second view is the share of uses (`kind_` is "share"). Without usage the
    views count two disjoint halves of the apps ("halves"). Without categories, apps that go
    together are grouped. With `embedded`, each view is its apps' principal axes instead.
    """

    embedded: bool = False

    def fit(self, counts: AppCounts, membership: sparse.csr_array) -> Self:
        """`membership` is apps by categories, both commonest first."""
        self.kind_ = "time" if counts.seconds.nnz else "share" if counts.launches.nnz else "halves"
        if self.embedded:
            self.embeddings_ = [AppEmbedding(16).fit(view) for view in self._weigh_apps(counts)]
            return self
        groups = membership if membership.shape[1] else learn_categories(counts.installed)
        groups = [scale(groups[:, :MAX_CATEGORIES], apps[:, None]) for apps in self._apps(counts)]
        self.groups_ = [group[:, group.sum(axis=0) > 0] for group in groups]
        return self

    def transform(self, counts: AppCounts) -> np.ndarray:
        """Both views side by side, of equal width. People with no usage have NaN in the second."""
        views = self._embed(counts) if self.embedded else self._count(counts)
        width = max(1, *(view.shape[1] for view in views))
        first, second = (np.pad(view, [(0, 0), (0, width - view.shape[1])]) for view in views)
        if self.kind_ != "halves":
            second[self._usage(counts).sum(axis=1) == 0] = np.nan
        return np.hstack([first, second], dtype=np.float32)

    def _apps(self, counts: AppCounts) -> list[np.ndarray]:
        is_even = np.arange(counts.installed.shape[1]) % 2 == 0
        return [is_even, ~is_even] if self.kind_ == "halves" else [np.ones_like(is_even)] * 2

    def _usage(self, counts: AppCounts) -> sparse.csr_array:
        return {"time": counts.seconds, "share": counts.launches}.get(self.kind_, counts.installed)

    def _count(self, counts: AppCounts) -> list[np.ndarray]:
        first = (counts.installed @ self.groups_[0]).toarray()
        second = self._usage(counts) @ self.groups_[1]
        if self.kind_ == "time":
            second = second / (counts.launches @ self.groups_[1]).toarray().clip(1)
        elif self.kind_ == "share":
            second = 100 * normalize(second, "l1") if second.shape[1] else second
        return [np.log1p(first), np.log1p(second.toarray())]

    def _weigh_apps(self, counts: AppCounts) -> list[sparse.csr_array]:
        views = zip((counts.installed, self._usage(counts)), self._apps(counts), strict=True)
        return [normalize(scale(matrix.log1p(), apps)) for matrix, apps in views]

    def _embed(self, counts: AppCounts) -> list[np.ndarray]:
        pairs = zip(self.embeddings_, self._weigh_apps(counts), strict=True)
        return [embedding.transform(view) for embedding, view in pairs]


def learn_categories(installed: sparse.csr_array) -> sparse.csr_array:
    """Group the common apps by who has them. Where apps are few, each is a category."""
    apps = installed.shape[1]
    if apps <= 2 * CATEGORIES:
        return sparse.eye_array(apps, dtype=np.float32, format="csr")
    axes = AppEmbedding(CATEGORIES).fit(normalize(installed)).axes_
    places = normalize(np.pad(axes, [(0, 0), (0, 1)]))
    category = AgglomerativeClustering(CATEGORIES).fit_predict(places)
    entries = np.ones(len(category), dtype=np.float32), (np.arange(len(category)), category)
    return sparse.csr_array(entries, shape=(apps, CATEGORIES))


def find_leading_axes(covariance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest variances and their axes: exactly, unless they are few among many."""
    if (width := len(covariance)) <= 8 * count:
        variances, axes = linalg.eigh(
            covariance, subset_by_index=(max(width - count, 0), width - 1)
        )
        return variances[::-1], axes[:, ::-1]
    axes, variances, _ = randomized_svd(
        covariance.astype(np.float32),
        count,
        n_oversamples=count // 2 + 10,
        n_iter=2,
        random_state=0,
    )
    return variances, axes


@dataclass(eq=False, repr=False)
class AppEmbedding(TransformerMixin, BaseEstimator):
    """The principal axes of a people-by-apps matrix whose commonest apps come first.

    Only the first `max_apps` take part, which keeps their covariance small.
    Rows are projected without centring, so a person with no app is at the origin.
    """

    dimensions: int = 256
    max_apps: int = 2000

    def fit(self, X: sparse.csr_array, y: None = None) -> Self:
        common = X[:, : self.max_apps].astype(np.float64)
        mean = common.mean(axis=0)
        covariance = (common.T @ common).toarray() / X.shape[0] - np.outer(mean, mean)
        variances, axes = find_leading_axes(covariance, self.dimensions)
        axes = axes[:, variances > 1e-9]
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
        return normalize(X, "l1") @ self.vectors_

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
