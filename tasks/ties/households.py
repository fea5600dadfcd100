"""What is said of each family that was found: its type, and an id that lasts."""

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.sensitive import ADULT_AGE
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise

GENERATION_YEARS = 16
ID_DIGITS = 16


def type_families(members: pl.DataFrame) -> pl.DataFrame:
    """Each `family` with its `family_size` and `family_type`, told by ages, sexes and surnames.

    A gap of 16 years between one member and the next younger starts a generation.
    """
    age, family = pl.col("age"), pl.col("family")
    steps_down = (family == family.shift()) & (age.shift() - age >= GENERATION_YEARS)
    described = (
        with_absent(members, age=pl.Float64, sex=pl.Float64, surname=pl.String)
        .sort("family", "age", descending=True, nulls_last=True)
        .with_columns(generation=steps_down.fill_null(False).cum_sum())
        .group_by("family")
        .agg(
            family_size=pl.len(),
            ages=age.count(),
            youngest=age.min(),
            generations=pl.col("generation").max() - pl.col("generation").min() + 1,
            elders=(pl.col("generation") == pl.col("generation").min()).sum(),
            same_sex=(pl.col("sex").count() == 2) & (pl.col("sex").min() == pl.col("sex").max()),
            surnames_differ=(pl.col("surname").min() != pl.col("surname").max()).fill_null(False),
        )
    )
    size, generations, elders = pl.col("family_size"), pl.col("generations"), pl.col("elders")
    types = [
        ("single", size == 1),
        ("other", pl.col("ages") < size),
        ("three generations", generations >= 3),
        ("parents with children", (generations == 2) & (elders == 2)),
        ("one parent", (generations == 2) & (elders == 1)),
        ("couple", (size == 2) & (pl.col("youngest") >= ADULT_AGE) & ~pl.col("same_sex")),
        ("siblings", (generations == 1) & ~pl.col("surnames_differ")),
    ]
    first_fit = pl.coalesce(
        *(pl.when(fits).then(pl.lit(name)) for name, fits in types), pl.lit("other")
    )
    return described.select("family", "family_size", family_type=first_fit)


def name_families(members: pl.DataFrame, earlier: list[pl.DataFrame]) -> pl.DataFrame:
    """Each `family` with its `family_id`. `earlier` holds past runs' `person_id` and `family_id`.

    An id goes to the family with most of its members, and the first past run has first say. A new
    family's id is a keyed hash of its first member's pseudonym, so a new workspace gives it again.
    """
    named = members.clear().select("family", family_id=pl.lit("", pl.String))
    for past in earlier:
        unnamed = members.join(named, "family", "anti")
        named = pl.concat([named, _inherit(unnamed, past.join(named, "family_id", "anti"))])
    taken = pl.concat([named["family_id"], *(past["family_id"] for past in earlier)])
    seeds = (
        members.join(named, "family", "anti").group_by("family").agg(family_id=pl.min("person_id"))
    )
    while not seeds.is_empty():
        digest = pseudonymise(seeds["family_id"], "family").str.head(ID_DIGITS)
        seeds = seeds.with_columns(family_id="F" + digest)
        is_taken = pl.col("family_id").is_in(taken.implode())
        named, seeds = pl.concat([named, seeds.filter(~is_taken)]), seeds.filter(is_taken)
    return named


def _inherit(members: pl.DataFrame, past: pl.DataFrame) -> pl.DataFrame:
    """Match families with past ids, the greatest overlap first."""
    overlaps = (
        members.select("person_id", "family")
        .join(past, "person_id")
        .group_by("family", "family_id")
        .agg(pl.len(), pl.min("person_id"))
        .sort("len", "person_id", descending=[True, False])
        .select("family", "family_id")
    )
    matched = [overlaps.clear()]
    while not overlaps.is_empty():
        best = overlaps.filter(
            pl.col("family").is_first_distinct(), pl.col("family_id").is_first_distinct()
        )
        matched.append(best)
        for key in ("family", "family_id"):
            overlaps = overlaps.join(best, key, "anti", maintain_order="left")
    return pl.concat(matched)
