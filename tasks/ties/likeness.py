"""Who the people are, and how the two ends of a tie compare."""

from datetime import date

import numpy as np
import polars as pl

from wayfolk.tasks.people import age_on

_MALE = ["m", "male", "man", "mr", "mstr", "男", "1"]
_FEMALE = ["f", "female", "woman", "w", "mrs", "ms", "miss", "女", "2", "0"]
EXTRAS = ("age_younger", "age_older", "older_is_male", "surname_share", "namesakes")


def describe_people(people: pl.DataFrame, roster: pl.DataFrame, day: date) -> pl.DataFrame:
    """A row for each person of `roster`, in its order, with `sex` as 1 for male and 0 for female.

    Of a person listed twice, the least value of each column stands.
    """
    if {"age", "birth_date"} & set(people.columns):
        people = people.with_columns(age_on(people.columns, day))
    if "sex" in people:
        codes = dict.fromkeys(_MALE, 1.0) | dict.fromkeys(_FEMALE, 0.0)
        sex = pl.col("sex").str.to_lowercase()
        people = people.with_columns(sex.replace_strict(codes, default=None))
    if {"name", "surname"} <= set(people.columns):
        people = people.with_columns(pl.coalesce("surname", "name"))
    people = people.drop("birth_date", "name", strict=False)
    if people["person_id"].is_duplicated().any():
        people = people.group_by("person_id").agg(pl.all().min())
    return roster.select("person_id").join(people, "person_id", "left", maintain_order="left")


def compare_ends(people: pl.DataFrame, ends: np.ndarray) -> dict[str, np.ndarray]:
    """Whether texts are the same and how far numbers lie apart. NaN where either is missing."""
    at_ends = {
        values.name: _as_numbers(values)[ends.T]
        for values in people.drop("person_id").iter_columns()
    }
    features = {}
    for name, (one, two) in at_ends.items():
        if people.schema[name] == pl.String or name == "sex":
            features[f"same_{name}"] = 1 - np.sign(np.abs(one - two))
        else:
            features[f"{name}_gap"] = np.abs(one - two)
    if "sex" in at_ends:
        features["both_male"] = np.prod(at_ends["sex"], axis=0)
    if "age" in at_ends:
        ages = at_ends["age"]
        features |= {"age_younger": ages.min(axis=0), "age_older": ages.max(axis=0)}
    if {"age", "sex"} <= set(at_ends):
        first_is_older = (1 + np.sign(ages[0] - ages[1])) / 2
        one, two = at_ends["sex"]
        features["older_is_male"] = first_is_older * one + (1 - first_is_older) * two
    if "surname" in at_ends:
        share = people.select(pl.len().over("surname") / pl.len()).to_series().to_numpy()
        features["surname_share"] = np.where(
            features["same_surname"] == 1, share[ends[:, 0]], np.nan
        )
        namesakes = np.bincount(ends[features["same_surname"] == 1].ravel(), minlength=len(people))
        features["namesakes"] = np.maximum(*namesakes[ends.T])
    return {name: values.astype(np.float32) for name, values in features.items()}


def _as_numbers(values: pl.Series) -> np.ndarray:
    return (
        (values.rank("dense") if values.dtype == pl.String else values).cast(pl.Float64).to_numpy()
    )
