"""Words that mean the same however they are spelt: gaps, nobody, yes and no, and categories."""

import polars as pl

from wayfolk.schemas import FLAGS, YES_AND_NO

MISSING = ["", "NULL", "null", "(null)", r"\N", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"]
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!"]
_TOKENS = {
    keep_na: pl.Series([[token for token in MISSING if not (keep_na and token == "NA")]])
    for keep_na in (False, True)
}
_UNKNOWN = (
    r"(?i)^[(<\[]?(?:[-–—?._]+|unknown|unk|undefined|unspecified|missing|null|nat|n[/.]?a\.?|empty"
    r"|not[ _](?:set|known|given|stated|available|provided|specified)|prefer not to say"
    r"|unbekannt|inconnue?|desconocid[oa]|未知|不详)[)>\]]?$"
)
_NOBODY = (
    rf"{_UNKNOWN}|^[(<]?(?:none|nil|nan|anonymous|guest|-1)[)>]?$"
    r"|^\{?(?:[0-]{8,}|[f-]{32,})\}?$"
)
_FOLDED = (
    pl.first()
    .str.normalize("NFKC")
    .str.to_lowercase()
    .str.strip_chars()
    .str.replace_all(r"\b-\b|\s+-\s+|[\s_]+", " ")
    .str.replace(r"(\w)[.。]$", "${1}")
    .str.replace(r"^0*(\d+)(?:\.0+)?$", "${1}")
)
_ANSWERS = _FOLDED.replace({word: "yes" if flag else "no" for word, flag in FLAGS.items()})


def empty_where(values: pl.Series, is_empty: pl.Series) -> pl.Series:
    return values.set(is_empty.fill_null(False), None) if is_empty.any() else values


def blank_missing(values: pl.Series, keep_na: bool = False) -> pl.Series:
    """Empty the cells that stand for a missing value. In a column of codes `NA` is Namibia."""
    return empty_where(values, values.is_in(_TOKENS[keep_na]))


def blank_unknown(values: pl.Series) -> pl.Series:
    """Empty the words for unknown, which are no number, date, class or label."""
    return empty_where(values, values.str.contains(_UNKNOWN))


def is_nobody(ids: pl.Series) -> pl.Series:
    """Whether an id is what programs write when they have none."""
    return ids.str.contains(_NOBODY).fill_null(False)


def fold_text(values: pl.Series) -> pl.Series:
    """The form in which categories are compared. `A+` and `A-` stay apart.

    >>> fold_text(pl.Series(["Month-to-Month", "ＧＯＬＤ.", "02", "2.0", "A-"])).to_list()
    ['month to month', 'gold', '2', '2', 'a-']
    """
    return values.to_frame().select(_FOLDED).to_series()


def fold_answers(values: pl.Series) -> pl.Series:
    """As `fold_text`, with one word for yes and one for no."""
    return values.to_frame().select(_ANSWERS).to_series()


def is_among(values: pl.Series, listed: list[str]) -> pl.Series:
    """Whether each value is one that the job lists, in any spelling. An empty cell is ``."""
    wanted = fold_text(pl.Series(listed, dtype=pl.String)).implode()
    return fold_text(values.fill_null("")).is_in(wanted)


def tell_yes_from_no(words: set[str]) -> bool:
    """Whether folded values have a yes and a no. `F` beside `Y` and `N` is a code of its own."""
    known = words & FLAGS.keys()
    pairs = [(yes, no) for yes, no in YES_AND_NO.items() if {yes, no} & known]
    is_lone_letter = any({yes, no} - known and yes in "yt" for yes, no in pairs)
    return {FLAGS[word] for word in known} == {0, 1} and not (is_lone_letter and len(words) > 2)
