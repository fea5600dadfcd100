"""Everything that is learnt from app use without labels."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator

from wayfolk.models.apps.embeddings import AppEmbedding, Applist2Vec
from wayfolk.models.apps.features import (
    AppCounts,
    AppFeatures,
    code_lists,
    count_apps,
    flatten,
    scale,
    shares,
)
from wayfolk.models.apps.views import MAX_CATEGORIES, TwoViews
from wayfolk.models.encoding import FrameEncoder, Standardizer

ACTIVITY, PROFILE = "activity: ", "profile: "  # what starts the names of a frame's plain columns
MAX_APPS = 30_000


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
            frequencies=scale(shares(launches), self.idf_),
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
        owners = flatten(people["apps"]).alias("app").value_counts()
        owners = owners.sort("count", "app", descending=[True, False])
        common = owners.filter(pl.col("count") >= self.min_installs)["app"].to_list()
        rows, columns = code_lists(people["apps"], common)
        self.rare_apps_ = len(owners) - len(common)
        self.drops_rare_apps_ = 2 * len(np.unique(rows[columns >= 0])) >= len(people)
        self.apps_ = (common if self.drops_rare_apps_ else owners["app"].to_list())[:MAX_APPS]

    def _list_categories(self, catalog: pl.DataFrame | None) -> None:
        if catalog is None:
            catalog = pl.DataFrame(schema={"app_id": pl.String, "category": pl.String})
        apps = pl.DataFrame({"app_id": self.apps_}).with_row_index("row")
        pairs = apps.join(catalog.select("app_id", "category").drop_nulls().unique(), on="app_id")
        sizes = pairs["category"].value_counts().sort("count", "category", descending=[True, False])
        categories = sizes.head(MAX_CATEGORIES).with_row_index("column")
        pairs = pairs.join(categories, on="category").sort("row", "column")
        self.categories_ = categories["category"].to_list()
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
