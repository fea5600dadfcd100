"""What reports and models must not tell about a person."""

from collections.abc import Iterable
from configparser import ConfigParser
from importlib.resources import files

import polars as pl

ADULT_AGE = 18
MIN_GROUP = 15  # people; reports show no smaller group by place or attribute
SUBJECTS = "health, religion, ethnicity, sex life or politics"
UNJUDGED = "unjudged categories"  # in `allow_sensitive`, it stands for them all

_LISTS = ConfigParser(interpolation=None)
_LISTS.read_string((files("wayfolk") / "sensitive.txt").read_text("utf-8"))


def _any_of(*entries: str) -> str:
    return "(?:" + "|".join(" ".join(entries).split()).replace("_", " ?") + ")"


_HARMLESS = _any_of(*_LISTS["harmless"].values())
_BEFORE, _AFTER = map(_any_of, _LISTS["affixes"].values())
_SENSITIVE = (
    rf"{_any_of(*_LISTS['stems'].values())}"
    rf"|\b{_BEFORE}*{_any_of(*_LISTS['words'].values())}{_AFTER}*\b"
)
_SENSITIVE_IN_FORMAT_1 = (
    r"\b(health\w*|medic\w*|clinics?|hospitals?|pharmac\w*|doctors?|dentists?|diagnos\w*"
    r"|disab\w*|disease\w*|pregnan\w*|fertility|therap\w*|psych\w*|rehab\w*|hospice|nursing"
    r"|religio\w*|worship|church\w*|chapel|temples?|mosques?|synagogues?|shrines?|monastery"
    r"|spiritual|prayer|bible|quran|halal|kosher|ethnic\w*|race|caste)\b"
    r"|医|药|诊所|健康|宗教|寺|庙|教堂|民族"
)
# The letters of the languages that the lists cover, other than a to z.
_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Devanagari}\u0621-\u064aа-яё"
_FOREIGN_LETTER = rf"[\p{{L}}--[a-zàáâãäçèéêëìíîïñòóôõöùúûüßœ{_SCRIPTS}]]"
_NO_MEANING = (
    r"\b[a-f\d]{4,}\d[a-f\d]*\b|\b\d[a-f]{4,}\b|\w*\d[a-z]+\d\w*|类别|分类|类型|标签|类"
    r"|category|class|cluster|code|genre|group|item|kind|label|segment|type"
)
_SHORT_WORDS = r"yes|no|low|new|old|off|art|bar|bus|car|fun|gym|pub|[a-z]2[a-z]|[2-5][dgs]|mp3"
_WORD = rf"\p{{Latin}}{{4}}|[{_SCRIPTS}]|\b({_SHORT_WORDS})\b"


def split_words(text: pl.Expr) -> pl.Expr:
    """`HealthFitness` and `health_fitness` become `health fitness`."""
    spaced = text.str.replace_all(r"([a-z])([A-Z])", "${1} ${2}").str.replace_all(r"[\W_]+", " ")
    return spaced.str.strip_chars().str.to_lowercase()


def is_named(text: pl.Expr, allowed: Iterable[str]) -> pl.Expr:
    """Whether the job's `allow_sensitive` lists it, in any letter case."""
    return text.str.to_lowercase().is_in([name.lower() for name in allowed])


def is_sensitive(category: pl.Expr, allowed: Iterable[str] = ()) -> pl.Expr:
    """Whether a category or a header tells of one of `SUBJECTS`, and the job has not named it."""
    plain = category.str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "")
    plain = plain.str.normalize("NFC").str.replace_all(r"\p{Latin}+", " ${0} ")
    # The capitals end a word in `HIVpositive`, and one letter earlier in `HIVTest`.
    spellings = plain, plain.str.replace_all(r"([A-Z])([A-Z][a-z])", "${1} ${2}")
    tells = pl.any_horizontal(
        split_words(text).str.replace_all(_HARMLESS, " - ").str.contains(_SENSITIVE)
        for text in spellings
    )
    return (tells & ~is_named(category, allowed)).fill_null(False)


def is_sensitive_in_format_1(category: pl.Expr, allowed: Iterable[str] = ()) -> pl.Expr:
    """The rule that models of format 1 were trained under, and that their scores depend on."""
    tells = split_words(category).str.contains(_SENSITIVE_IN_FORMAT_1)
    return (tells & ~is_named(category, allowed)).fill_null(False)


def find_unjudged(texts: pl.Series, allowed: Iterable[str] = ()) -> pl.Series:
    """The distinct texts that `is_sensitive` cannot judge, and that the job has not named.

    They are numbers, codes, and words with letters of a language that the lists lack. A text such
    as `ATM` is a word among words, and a code where most of `texts` are no words. Where a fifth
    have foreign letters, the rest are taken to be in that language too.
    """
    allowed, text = list(allowed), pl.col("text")
    lower = text.str.normalize("NFKC").str.to_lowercase().str.replace_all("_", " ")
    is_wordless = ~lower.str.replace_all(_NO_MEANING, " ").str.contains(_WORD)
    is_code = is_wordless & (lower.str.contains(r"\d|^\W*$") | (is_wordless.mean() > 0.5))
    is_foreign = lower.str.contains(_FOREIGN_LETTER)
    is_settled = is_named(text, allowed) | is_named(pl.lit(UNJUDGED), allowed) | is_sensitive(text)
    distinct = texts.cast(pl.String).drop_nulls().unique().sort().to_frame("text")
    return distinct.filter(is_code | is_foreign | (is_foreign.mean() >= 0.2), ~is_settled)["text"]


def warn_of_unjudged(source: str, categories: pl.Series, allowed: Iterable[str]) -> list[str]:
    """The report's alert, if `source` has categories that cannot be judged."""
    count = len(find_unjudged(categories, allowed))
    alert = (
        f"{source}: {count:,} categories are codes, or in a language that Wayfolk does not know, "
        f"so they were used although they may tell of {SUBJECTS}. Give them in words, or check "
        f'them and add "{UNJUDGED}" to `allow_sensitive`.'
    )
    return [alert] if count else []
