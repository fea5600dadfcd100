"""A table about people as it stood at any number of cut-offs: last values and their changes."""

from collections.abc import Mapping, Sequence

import polars as pl

from wayfolk.tasks.features.plans import Feature

EARLIER = 3  # snapshots whose mean the last one is set against
CHANGES = ("change", "drift", "changed")  # the measures that need earlier snapshots
_WORDS = {
    "value": "{column}",
    "since": "days since {column} (negative: until)",
    "change": "change of {column} from the snapshot before",
    "drift": f"{{column}} less its mean in the {EARLIER} snapshots before",
    "changed": "whether {column} differs from the snapshot before",
}


def plan_snapshots(
    name: str, schema: Mapping[str, pl.DataType], with_changes: bool = True
) -> list[Feature]:
    """The features of a table's columns. Only a table with `time` has changes."""
    features = []
    for column, kind in schema.items():
        if column in ("person_id", "time"):
            continue
        measures = ["since"] if kind in (pl.Date, pl.Datetime) else ["value"]
        if with_changes and "time" in schema:
            measures += ["change", "drift"] if kind.is_numeric() else ["changed"]
        features += [
            Feature(
                name=f"{name}.{column}" if measure == "value" else f"{name}.{column}.{measure}",
                description=f"{name}: {_WORDS[measure].format(column=column)}",
                group=f"{name}.{column}",
                measure=measure,
                column=column,
            )
            for measure in measures
        ]
    return features


def build_snapshot_features(
    frame: pl.DataFrame,
    features: Sequence[Feature],
    queries: pl.DataFrame,
    lookback_days: int | None = None,
) -> pl.DataFrame:
    """The features for each query (`person_id`, `cutoff`), from snapshots before the cut-off day.

    Text stays text, and all else is Float32. Without `time`, the table has one row for each person,
    which holds at every cut-off.
    """
    snapshots = take_snapshots(frame, queries, lookback_days)
    return pl.DataFrame(
        {
            one.name: _measure(
                one.measure, [rows[str(one.column)] for rows in snapshots], queries["cutoff"]
            )
            for one in features
        }
    )


def take_snapshots(
    frame: pl.DataFrame, queries: pl.DataFrame, lookback_days: int | None = None
) -> list[pl.DataFrame]:
    """Each query's last row before its cut-off, and the `EARLIER` ones; else nulls."""
    rows = frame.with_columns(pl.selectors.float().fill_nan(None))
    asked = queries.select("person_id", "cutoff")
    if "time" not in frame.columns:
        last = asked.select("person_id").join(
            rows.unique(), "person_id", "left", validate="m:1", maintain_order="left"
        )
        return [last, *[last.clear(len(last))] * EARLIER]
    # The other columns settle a tie of times, so that the order of the rows cannot.
    rows = rows.drop_nulls("time").sort("person_id", "time", pl.exclude("person_id", "time"))
    rows = rows.with_columns(pl.col("time").dt.date())
    rows = rows.unique(["person_id", "time"], keep="last", maintain_order=True)
    return [
        rows.select(pl.all().gather(found)) for found in _find_snapshots(rows, asked, lookback_days)
    ]


def _find_snapshots(
    rows: pl.DataFrame, asked: pl.DataFrame, lookback_days: int | None
) -> list[pl.Series]:
    """The row of each query's last snapshot and of the EARLIER ones, or null where it has none."""
    row = pl.col("row")
    numbered = rows.select("person_id", "time").with_row_index("row")
    last = (
        asked.with_row_index("query")
        .sort("cutoff")
        .join_asof(
            numbered.with_columns(first=row.min().over("person_id")),
            left_on="cutoff",
            right_on="time",
            by="person_id",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .sort("query")
    )
    positions = []
    for back in range(EARLIER + 1):
        position = last.select(pl.when(row >= pl.col("first") + back).then(row - back)).to_series()
        if lookback_days:
            age = (last["cutoff"] - rows["time"].gather(position)).dt.total_days()
            position = pl.select(pl.when(age <= lookback_days).then(position)).to_series()
        positions.append(position)
    return positions


def _measure(measure: str, snapshots: list[pl.Series], cutoffs: pl.Series) -> pl.Series:
    last, *earlier = snapshots
    if measure == "value":
        return last if last.dtype == pl.String else last.cast(pl.Float32)
    if measure == "since":
        found = (cutoffs - last.dt.date()).dt.total_days()
    elif measure == "changed":
        found = last != earlier[0]
    elif measure == "change":
        found = last.cast(pl.Float64) - earlier[0]
    else:
        total = sum(values.cast(pl.Float64).fill_null(0) for values in earlier)
        count = sum(values.is_not_null().cast(pl.Float64) for values in earlier)
        found = (last - total / count).fill_nan(None)
    return found.cast(pl.Float32)
