"""The node that parts the labelled rows into training and test, with nobody on both sides."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.folds import assign_folds
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import stored
from wayfolk.tasks.propensity.labels import find_labels, settle_labels
from wayfolk.tasks.propensity.planning import Plan

TRAINING, TEST = "training", "test"
SPARE = "spare"  # late rows of training's people and early rows of the test's: for the refit only
MAX_LOST, MIN_SAVED = 0.01, 0.1  # shares of positives and of rows, for auto to filter candidates


@dataclass(frozen=True)
class Examples:
    """Labelled rows, as estimators take them."""

    features: pl.DataFrame
    labels: np.ndarray
    groups: np.ndarray

    @classmethod
    def read(cls, split: Stored, *sides: str) -> "Examples":
        rows = split.scan("rows").filter(pl.col("_side").is_in(sides)).collect()
        labels = rows["_label"].cast(pl.Int64).to_numpy()
        return cls(rows.select(split.value("columns")), labels, rows["_group"].to_numpy())

    def sample(self, rows: int, seed: int) -> "Examples":
        """About `rows` rows, in whole groups; more where the rarer class would run short."""
        rarer = min(self.labels.sum(), (1 - self.labels).sum())
        parts = min(len(self.labels) / rows, rarer / (rows / 30))
        if parts <= 1.2:
            return self
        kept = np.flatnonzero(assign_folds(self.labels, 100, seed, self.groups) < 100 / parts)
        return Examples(self.features[kept], self.labels[kept], self.groups[kept])


@stored
def split_people(shards: list[Stored], planned: Stored, tables: Tables, job: OutboundJob) -> Parts:
    """The labelled `rows`, each with its `_side` and `_group`, and the `columns` to learn from."""
    plan, labels = Plan.read(planned), find_labels(tables)
    rows = scan_all(shards, "rows").drop_nulls("_label").collect()
    rows = settle_labels(rows, labels.source, None if plan.has_trips else job.positive)
    # Without ids, identical rows may be one person.
    who = "_fingerprint" if labels.is_numbered else "person_id"
    rows = rows.filter(~pl.col("_is_minor")).sort(
        who, "_time", "_fingerprint", "_label", "person_id"
    )
    rows = rows.with_columns(_group=pl.col(who).rle_id())
    _refuse_one_class(rows, labels.source)
    sides, how = assign_sides(rows, job.test_share, job.seed)
    rows = rows.with_columns(_side=sides)
    is_filtered, findings = _decide_filter(rows, plan, job)
    rows = rows.filter("_is_candidate") if is_filtered else rows
    _refuse_too_few(rows, labels.source, job.fold_count)
    names = [*plan.columns, *(feature.name for feature in plan.features)]
    columns = list_informative(rows.filter(pl.col("_side") == TRAINING).select(names))
    if not columns:
        raise InputError(
            f"{labels.source}: no column or record tells one person from another, so there is "
            "nothing to learn from. Add columns or records, or ignore fewer."
        )
    if idle := [name for name in plan.columns if name not in columns]:
        findings.append(
            f"These columns are constant or repeat another, and were left out: {', '.join(idle)}."
        )
    counts = {side: int((rows["_side"] == side).sum()) for side in (TRAINING, TEST, SPARE)}
    summary = {"by": how, "rows": counts, "positive_share": rows["_label"].mean()}
    metrics = {"split": summary, "candidates_only": is_filtered, "features_built": len(names)}
    return {"rows": rows, "columns": columns, "findings": findings, "metrics": metrics}


def assign_sides(rows: pl.DataFrame, test_share: float, seed: int) -> tuple[pl.Series, str]:
    """Split by `_time` where it varies, else at random within each class. Groups stay whole.

    The test is the late rows of people who have no early row. Where those are too few, as when
    everyone is seen every month, a random share of people is kept out of training too.
    """
    labels, groups = rows["_label"].to_numpy(), rows["_group"].to_numpy()
    is_drawn = np.isin(
        assign_folds(labels, 100, seed, groups),
        np.linspace(0, 100, round(100 * test_share), endpoint=False).astype(int),
    )
    times = rows["_time"].drop_nulls().sort()
    if times.n_unique() < 2:
        return pl.Series(np.where(is_drawn, TEST, TRAINING)), "person"
    boundary = max(times[int(len(times) * (1 - test_share))], times.unique().sort()[1])
    is_late = (rows["_time"] >= boundary).fill_null(False).to_numpy()
    is_held_out = ~np.isin(groups, groups[~is_late])
    if is_held_out.sum() < min(is_late.sum(), test_share * len(rows)) / 2:
        is_held_out |= is_drawn
    sides = np.where(is_late == is_held_out, np.where(is_late, TEST, TRAINING), SPARE)
    return pl.Series(sides), "time"


def list_informative(features: pl.DataFrame) -> list[str]:
    """The columns that vary and are no copy of an earlier one."""
    weights = np.random.default_rng(0).integers(2**63, size=len(features), dtype=np.uint64)
    first: dict[int, str] = {}
    for column in features:
        hashes = column.hash().to_numpy()
        if (hashes != hashes[0]).any():
            first.setdefault(int(hashes @ weights), column.name)
    return list(first.values())


def _decide_filter(rows: pl.DataFrame, plan: Plan, job: OutboundJob) -> tuple[bool, list[str]]:
    """Whether to model only candidates. The test's rows have no say."""
    if job.candidates == "never" or not any(one.subject != "events" for one in plan.features):
        return False, []
    training = rows.filter(pl.col("_side") == TRAINING)
    is_candidate, labels = training["_is_candidate"].to_numpy(), training["_label"].to_numpy()
    kept, lost = is_candidate.mean(), (labels & ~is_candidate).sum()
    pays = lost + 1 <= MAX_LOST * labels.sum() and kept <= 1 - MIN_SAVED
    is_filtered = job.candidates == "always" or bool(kept >= 0.5 if job.method == "paper" else pays)
    effect = (
        f"{kept:.0%} of the training people match a reference list, and the others include "
        f"{lost:,} of the {labels.sum():,} positives."
    )
    if is_filtered:
        return True, [
            f"The candidate filter is on: {effect} The report is about candidates; the others "
            "score 0."
        ]
    return False, [f"The candidate filter was skipped: {effect}"]


def _refuse_one_class(rows: pl.DataFrame, source: str) -> None:
    if rows["_label"].n_unique() < 2:
        held = (
            "no adult has a label"
            if rows.is_empty()
            else (
                f"there is only one class: all {len(rows):,} labelled rows are "
                f"{'positive' if rows['_label'][0] else 'negative'}"
            )
        )
        raise InputError(
            f"{source}: {held}. A model needs people with and without the outcome. Check the "
            "label column, `positive`, and for trips `cutoff` and `horizon`."
        )


def _refuse_too_few(rows: pl.DataFrame, source: str, folds: int) -> None:
    for side, needed in ((TRAINING, 2 * folds), (TEST, 1)):
        for label, word in ((True, "positive"), (False, "negative")):
            found = rows.filter(pl.col("_side") == side, pl.col("_label") == label)[
                "_group"
            ].n_unique()
            if found < needed:
                raise InputError(
                    f"{source}: too few {word}s. The {side} side has {found}, and needs {needed} "
                    f"for {folds} folds and a test. Add labelled people, or lower `folds`. "
                    "Without ids, identical rows count as one person."
                )
