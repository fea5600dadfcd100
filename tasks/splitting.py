"""The node that parts labelled rows into training and test, with nobody on both sides."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import fingerprint_rows, with_absent
from wayfolk.models.folds import assign_folds
from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.people import settle_labels
from wayfolk.tasks.results import Notes, Result

TRAINING, TEST = "training", "test"
SPARE = "spare"  # late rows of training's people and early rows of the test's: for the refit only
BY_CHANCE = 0.05  # equal rows are copies where chance would give fewer equal rows than this


class Features(Result):
    """`person_id` and the features of some people, with `_label` as text and `_time` if known.

    No other name of a feature starts with an underscore.
    """

    rows: pl.LazyFrame


@dataclass(frozen=True)
class SplitSettings:
    source: str = "the labels"  # for messages
    positive: str | None = None  # needless where labels are an evident yes and no
    test_share: float = 0.2
    folds: int = 4
    seed: int = 0
    by_time: bool = True  # where labels have times
    has_ids: bool = True  # without them, any identical rows may be one person


@dataclass(frozen=True)
class Examples:
    """Labelled rows, as estimators take them."""

    features: pl.DataFrame
    labels: np.ndarray
    groups: np.ndarray

    def sample(self, rows: int, seed: int) -> "Examples":
        """About `rows` rows, in whole groups; more where the rarer class would run short."""
        rarer = min(self.labels.sum(), (1 - self.labels).sum())
        parts = min(len(self.labels) / rows, rarer / (rows / 30))
        if parts <= 1.2:
            return self
        kept = np.flatnonzero(assign_folds(self.labels, 100, seed, self.groups) < 100 / parts)
        return Examples(self.features[kept], self.labels[kept], self.groups[kept])


class Split(Result):
    rows: pl.LazyFrame  # each with its `_side`, `_group`, `_fingerprint` and `_is_distinctive`
    columns: list[str]  # to learn from
    by: Literal["person", "time"]

    def examples(self, *sides: str) -> Examples:
        rows = self.rows.filter(pl.col("_side").is_in(sides)).collect()
        labels = rows["_label"].cast(pl.Int64).to_numpy()
        return Examples(rows.select(self.columns), labels, rows["_group"].to_numpy())


@cached_task(version=1)
def split_people(shards: list[Features], settings: SplitSettings) -> Split:
    """Hold out a share of the people, and of the time where labels are dated.

    >>> from wayfolk.tasks.node import compute
    >>> k = pl.int_range(50)
    >>> rows = pl.select(person_id=k, bill=k, _label=k % 2).lazy()
    >>> split = compute(split_people, [Features(rows=rows)], SplitSettings())
    >>> split.examples(TEST).labels.tolist().count(1), split.columns
    (5, ['bill'])
    """
    rows = pl.concat(shard.rows for shard in shards).drop_nulls("_label").collect()
    names = list_features(rows.columns)
    rows = with_absent(rows, _time=pl.Datetime("ms")).with_columns(fingerprint_rows(rows[names]))
    rows, by = assign_sides(
        settle_labels(rows, settings.source, settings.positive), names, settings
    )
    return make_split(rows, names, by, settings)


def list_features(columns: list[str]) -> list[str]:
    return [name for name in columns if name != "person_id" and not name.startswith("_")]


def mark_distinctive(features: pl.DataFrame, fingerprints: pl.Series) -> pl.Series:
    """Whether each row's features are so rich that an equal row would be a copy, and no chance.

    A row's chance is that of its values, or its lists' items, meeting if they were independent.
    """
    rows = fingerprints.to_frame("row").with_row_index().with_columns(equal=pl.len().over("row"))
    others = (pl.len().over("value").cast(pl.Float64) - pl.col("equal")).clip(BY_CHANCE / 5)
    log_chance = np.zeros(len(rows))
    for column in features:
        values = rows.with_columns(value=column)
        values = values.explode("value") if column.dtype == pl.List else values
        index, logs = values.select("index", (others / len(rows)).log().alias("log"))
        log_chance += np.bincount(index, logs, len(rows))
    # Many equal rows are people of whom little is known, such as those with no records.
    is_rare = rows["equal"] < max(MIN_GROUP, len(rows) / 100)
    is_unlikely = pl.Series(log_chance < np.log(BY_CHANCE / max(len(rows), 1)))
    return (is_rare & is_unlikely).alias("_is_distinctive")


def group_copies(
    owners: pl.Series, fingerprints: pl.Series, is_distinctive: pl.Series
) -> pl.Series:
    """Each row's owner; or the first of several owners whose rows are the same but for their id."""
    rows = pl.DataFrame({"owner": owners, "row": fingerprints // 2**16, "is_rich": is_distinctive})
    rows = rows.with_columns(pl.sum("row").over("owner"), pl.col("is_rich").any().over("owner"))
    first = pl.when("is_rich").then(pl.min("owner").over("row")).otherwise("owner")
    return rows.select(first).to_series()


def assign_sides(
    rows: pl.DataFrame, names: list[str], settings: SplitSettings
) -> tuple[pl.DataFrame, Literal["person", "time"]]:
    """Split by `_time` where it varies, else at random within each class. Groups stay whole.

    The test is the late rows of people who have no early row. Where those are too few, as when
    everyone is seen every month, a random share of people is kept out of training too.
    """
    rows, share = group_rows(rows, names, settings), settings.test_share
    labels, groups = rows["_label"].to_numpy(), rows["_group"].to_numpy()
    is_drawn = np.isin(
        assign_folds(labels, 100, settings.seed, groups),
        np.linspace(0, 100, round(100 * share), endpoint=False).astype(int),
    )
    times = rows["_time"].drop_nulls().sort()
    if times.n_unique() < 2 or not settings.by_time:
        return rows.with_columns(_side=np.where(is_drawn, TEST, TRAINING)), "person"
    boundary = max(times[int(len(times) * (1 - share))], times.unique().sort()[1])
    is_late = (rows["_time"] >= boundary).fill_null(False).to_numpy()
    is_held_out = ~np.isin(groups, groups[~is_late])
    if is_held_out.sum() < min(is_late.sum(), share * len(rows)) / 2:
        is_held_out |= is_drawn
    sides = np.where(is_late == is_held_out, np.where(is_late, TEST, TRAINING), SPARE)
    return rows.with_columns(_side=sides), "time"


def assign_periods(rows: pl.DataFrame, test: date, horizon_days: int) -> pl.DataFrame:
    """Test from a cut-off on, and train on the rows whose horizon has passed by then."""
    cutoff = pl.col("_time").dt.date()
    has_passed = cutoff + pl.duration(days=horizon_days) <= test
    side = pl.when(cutoff >= test).then(pl.lit(TEST)).when(has_passed).then(pl.lit(TRAINING))
    return rows.with_columns(_side=side.otherwise(pl.lit(SPARE)))


def group_rows(rows: pl.DataFrame, names: list[str], settings: SplitSettings) -> pl.DataFrame:
    """The rows in an order of their own, with a `_group` for each person and their copies."""
    _refuse_one_class(rows, settings.source)
    rows = rows.with_columns(mark_distinctive(rows[names], rows["_fingerprint"]))
    copies = group_copies(*rows["person_id", "_fingerprint", "_is_distinctive"])
    rows = rows.with_columns(_group=copies if settings.has_ids else "_fingerprint")
    rows = rows.sort("_group", "_time", "_fingerprint", "_label", "person_id")
    return rows.with_columns(pl.col("_group").rle_id())


def make_split(
    rows: pl.DataFrame, names: list[str], by: Literal["person", "time"], settings: SplitSettings
) -> Split:
    """Check that rows with their sides are enough to learn from, and choose the columns."""
    _refuse_too_few(rows, settings)
    columns = list_informative(rows.filter(pl.col("_side") == TRAINING).select(names))
    if not columns:
        raise InputError(
            f"{settings.source}: no column or record tells one person from another, so there is "
            "nothing to learn from. Add columns or records, or ignore fewer."
        )
    counts = {side: int((rows["_side"] == side).sum()) for side in (TRAINING, TEST, SPARE)}
    summary = {"by": by, "rows": counts, "positive_share": rows["_label"].mean()}
    copied = rows["person_id"].n_unique() - rows["_group"].n_unique() if settings.has_ids else 0
    finding = f"People with the same rows as another stayed on that one's side: {copied:,} here."
    notes = Notes(
        findings=[finding] if copied else [],
        metrics={"split": summary, "features_built": len(names)},
    )
    return Split(rows=rows.lazy(), columns=columns, by=by, notes=notes)


def list_informative(features: pl.DataFrame) -> list[str]:
    """The columns that vary and are no copy of an earlier one."""
    weights = np.random.default_rng(0).integers(2**63, size=len(features), dtype=np.uint64)
    first: dict[int, str] = {}
    for column in features:
        hashes = column.hash().to_numpy()
        if (hashes != hashes[0]).any():
            first.setdefault(int(hashes @ weights), column.name)
    return list(first.values())


def _refuse_one_class(rows: pl.DataFrame, source: str) -> None:
    if rows["_label"].n_unique() < 2:
        kind = "positive" if rows["_label"].any() else "negative"
        held = f"there is only one class: all {len(rows):,} labelled rows are {kind}"
        raise InputError(
            f"{source}: {held if len(rows) else 'no adult has a label'}. A model needs people with "
            "and without the outcome. Check the label column, `positive`, and for dated outcomes "
            "`outcome`, `cutoff` and `horizon`."
        )


def _refuse_too_few(rows: pl.DataFrame, settings: SplitSettings) -> None:
    for side, needed in ((TRAINING, 2 * settings.folds), (TEST, 1)):
        for label, word in ((True, "positive"), (False, "negative")):
            if (found := rows.filter(_side=side, _label=label)["_group"].n_unique()) < needed:
                raise InputError(
                    f"{settings.source}: too few {word}s. The {side} side has {found}, and needs "
                    f"{needed} for {settings.folds} folds and a test. Add labelled people, or "
                    "lower `folds`. Without ids, identical rows count as one person."
                )
