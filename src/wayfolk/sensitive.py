"""What reports and models must not tell about a person."""

from collections.abc import Iterable

import polars as pl

ADULT_AGE = 18
MIN_GROUP = 15  # people; reports show no smaller group by place or attribute

_SENSITIVE = (
    r"\b(health\w*|medic\w*|clinics?|hospitals?|pharmac\w*|doctors?|dentists?|diagnos\w*"
    r"|disab\w*|disease\w*|pregnan\w*|fertility|therap\w*|psych\w*|rehab\w*|hospice|nursing"
    r"|religio\w*|worship|church\w*|chapel|temples?|mosques?|synagogues?|shrines?|monastery"
    r"|spiritual|prayer|bible|quran|halal|kosher|ethnic\w*|race|caste)\b"
    r"|医|药|诊所|健康|宗教|寺|庙|教堂|民族"
)


def split_words(text: pl.Expr) -> pl.Expr:
    """`HealthFitness` and `health_fitness` become `health fitness`."""
    spaced = text.str.replace_all(r"([a-z])([A-Z])", "${1} ${2}").str.replace_all(r"[\W_]+", " ")
    return spaced.str.strip_chars().str.to_lowercase()


def is_sensitive(category: pl.Expr, allowed: Iterable[str] = ()) -> pl.Expr:
    """Whether a category tells of health, religion or ethnicity and the job has not named it."""
    is_allowed = category.str.to_lowercase().is_in([name.lower() for name in allowed])
    return (split_words(category).str.contains(_SENSITIVE) & ~is_allowed).fill_null(False)


def blank_sensitive(values: pl.Series, allowed: Iterable[str] = ()) -> pl.Series:
    """Empty the values that are sensitive categories."""
    found = values.unique().to_frame().filter(is_sensitive(pl.first(), allowed)).to_series()
    return values.replace(found, None) if len(found) else values
