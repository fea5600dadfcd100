"""What several flows need to know about a person: their age, and their yes-or-no label."""

from collections.abc import Collection
from datetime import date

import polars as pl

from wayfolk.errors import InputError
from wayfolk.schemas import FLAGS, YES_AND_NO
from wayfolk.sensitive import ADULT_AGE

UNDER_AGE = f"under {ADULT_AGE}"  # why a row has no score

_YES, _NO = list(YES_AND_NO), [*YES_AND_NO.values(), "-1"]


def age_on(columns: Collection[str], day: date | pl.Expr) -> pl.Expr:
    """Age in whole years from `birth_date`, or else `age`; null where neither is known."""
    ages = [pl.col("age")] if "age" in columns else [pl.lit(None, pl.Float64)]
    if "birth_date" in columns:
        born, today = pl.col("birth_date").dt, (pl.lit(day) if isinstance(day, date) else day).dt
        month_days = [one.month().cast(pl.Int32) * 100 + one.day() for one in (born, today)]
        is_before_birthday = (month_days[0] > month_days[1]).cast(pl.Int32)
        ages.insert(0, (today.year() - born.year() - is_before_birthday).cast(pl.Float64))
    return pl.coalesce(ages).alias("age")


def spell_positive(positive: str | None) -> str:
    """One spelling for all the values of `positive` that `read_labels` takes alike."""
    wanted = (positive or "yes").strip().lower()
    if wanted in _YES + _NO:
        return "yes" if wanted in _YES else "no"
    return wanted


def take_latest(rows: pl.LazyFrame, columns: dict[str, pl.Expr]) -> pl.LazyFrame:
    """`person_id` and the columns, from each person's latest row."""
    time = pl.col("time") if "time" in rows.collect_schema() else pl.lit(0)
    rows = rows.select("person_id", _time=time, **columns).sort(pl.all())
    return rows.unique("person_id", keep="last").drop("_time")


def read_labels(labels: pl.Series, source: str, positive: str | None = None) -> pl.Series:
    """Text labels as booleans. Without `positive`, they must be an evident yes and no."""
    folded = labels.cast(pl.String).str.to_lowercase()
    wanted = positive and positive.strip().lower()
    if wanted != "-1" and folded.filter(folded != "-1").replace(FLAGS).n_unique() > 1:
        folded = folded.replace("-1", None)  # beside a yes and a no, it is neither
    spellings = folded.drop_nulls().unique().sort()
    if spellings.is_in(_YES + _NO).all() and (not wanted or wanted in _YES + _NO):
        return folded.is_in(_NO if wanted in _NO else _YES)
    if wanted and wanted in spellings:
        return folded == wanted
    # With many values the column may be an id, which must not be shown.
    is_showable = len(spellings) <= 10 and labels.count() >= 3 * len(spellings)
    held = ", ".join(spellings) if is_showable else f"{len(spellings):,} different values"
    problem = f"never is '{positive}'" if positive else "is not an evident yes or no"
    raise InputError(
        f"{source}: the label {problem}. It holds: {held}.\n"
        'Name the positive label at the top of the job file:  positive = "..."'
    )


def settle_labels(rows: pl.DataFrame, source: str, positive: str | None) -> pl.DataFrame:
    """Read `_label` as true or false, and refuse a person who has both at one time."""
    rows = rows.with_columns(_label=read_labels(rows["_label"], source, positive))
    outcomes = rows.drop_nulls("_label").group_by("person_id", "_time").agg(pl.n_unique("_label"))
    if torn := outcomes.filter(pl.col("_label") > 1)["person_id"].n_unique():
        raise InputError(
            f"{source}: {torn:,} {'person has' if torn == 1 else 'people have'} two different "
            "labels. Keep one row for each person, or map `time` if the rows are from different "
            "dates."
        )
    return rows
