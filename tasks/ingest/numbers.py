"""Numbers as people write them: with decimal commas, as lengths of time, and as bands of age."""

import polars as pl

_GAP = r"[ '’\u00a0\u202f]"
_GROUPED = {
    ".": rf"^[-+]?[1-9]\d{{0,2}}((,\d{{2,3}})*,\d{{3}}|({_GAP}\d{{3}})+)(\.\d+)?$",
    ",": rf"^[-+]?([1-9]\d{{0,2}}((\.|{_GAP})\d{{3}})+(,\d+)?|\d*,\d+([eE][-+]?\d+)?)$",
}
_MAY_BE_NUMBER = r"^[^A-DF-Za-df-z]*\p{N}[^A-DF-Za-df-z]*$|(?i:inf|nan)"
SIGNS = r" ?[$€£¥₹%] ?"
CLOCK = (
    r"^(?:1899-12-3[01][ T]|(?<d>\d+)(?: days?,? |\.))?"
    r"(?:(?<h>\d+):)?(?<m>\d+):(?<s>[0-5]\d(?:\.\d+)?)$"
)
_WITH_UNITS = (
    r"(?i)^p?(?:(?<d>\d+) ?d)?t? ?(?:(?<h>\d+) ?(?:h|hrs?|小?时))? ?(?:(?<m>\d+) ?(?:m|min|分))?"
    r" ?(?:(?<s>[\d.]+) ?(?:s|sec|秒))?$"
)
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_YEARS = r"\s*(?:years?(?: old)?|yrs?|y|岁)?"
_BAND = (
    rf"(?i)^[\[(]?(\d{{1,3}})\s*(?:(?:-|–|~|to|至|, )\s*\d{{1,3}}[\])]?)?{_YEARS}"
    r"\s*(?:\+|(?:and|or|&) (?:over|older|above|more|up)|及?以上)?$"
    rf"|^(?:>=?|≥|over|above)\s*(\d{{1,3}}){_YEARS}$"
)
_BELOW = (
    rf"(?i)^(?:<|under|below|less than|younger than)\s*(\d{{1,3}}){_YEARS}$|^(\d{{1,3}})岁?以下$"
)
_AT_MOST = (
    rf"(?i)^(?:<=|≤|up to)\s*(\d{{1,3}}){_YEARS}$"
    rf"|^(\d{{1,3}}){_YEARS} (?:and|or) (?:under|younger|less)$"
)


def plain_numbers(values: pl.Series, decimal: str, keeps_percent: bool = False) -> pl.Series:
    """Spell numbers as `-1234.5`, also `(1,234.50)` and `€5-`. All other text stays as it is.

    `12%` is 0.12, as in a spreadsheet; with `keeps_percent` it is 12.
    """
    if decimal == "." and values.cast(pl.Float64, strict=False).count() == values.count():
        return values
    if not values.str.contains(_MAY_BE_NUMBER).any():
        return values
    text, plain = pl.col("text"), pl.col("plain")
    bare = plain.str.replace_all(rf"[^\d{decimal}eE+-]", "").str.replace(",", ".", literal=True)
    is_share = text.str.contains("[%％]") & (not keeps_percent)
    share = (plain + "e-2").cast(pl.Float64, strict=False).cast(pl.String)
    return (
        values.to_frame("text")
        .with_columns(plain=text.str.normalize("NFKC").str.replace_all(SIGNS, ""))
        .with_columns(plain.str.replace(r"^(?:−(.*)|\((.*)\)|(.*)-)$", "-${1}${2}${3}"))
        .with_columns(
            plain=pl.when(plain.str.contains(_GROUPED[decimal])).then(bare).otherwise(plain)
        )
        .with_columns(plain=pl.when(is_share).then(share).otherwise(plain))
        .select(
            pl.when(plain.cast(pl.Float64, strict=False).is_not_null()).then(plain).otherwise(text)
        )
        .to_series()
    )


def parse_numbers(values: pl.Series, decimal: str, keeps_percent: bool = False) -> pl.Series:
    """Finite numbers; whatever else becomes null."""
    numbers = values.cast(pl.Float64, strict=False)
    if decimal == "," or numbers.null_count() > values.null_count():
        numbers = plain_numbers(values, decimal, keeps_percent).cast(pl.Float64, strict=False)
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()


def parse_seconds(values: pl.Series) -> pl.Series:
    """Lengths of time that are no plain number.

    >>> parse_seconds(pl.Series(["00:03:25", "3:25", "PT3M25S", "1 day, 0:00:01", "205"])).to_list()
    [205.0, 205.0, 205.0, 86401.0, None]
    """

    def add_up(pattern: str) -> pl.Expr:
        part = pl.first().str.extract_groups(pattern).struct
        seconds = [part.field(u).cast(pl.Float64, strict=False) * s for u, s in _SECONDS.items()]
        is_read = pl.coalesce(seconds).is_not_null()
        return pl.when(is_read).then(pl.sum_horizontal(seconds))

    return values.to_frame().select(pl.coalesce(add_up(CLOCK), add_up(_WITH_UNITS))).to_series()


def parse_age_bands(values: pl.Series) -> pl.Series:
    """The lowest age of each band. One that has none stands for its highest.

    >>> parse_age_bands(pl.Series(["13-17", "65+", "Under 18", "<= 24", "adult"])).to_list()
    [13.0, 65.0, 17.0, 24.0, None]
    """

    def find(pattern: str) -> pl.Expr:
        groups = (pl.first().str.extract(pattern, group) for group in (1, 2))
        return pl.coalesce(groups).cast(pl.Float64, strict=False)

    ages = pl.coalesce(find(_BAND), find(_BELOW) - 1, find(_AT_MOST))
    return values.to_frame().select(ages).to_series()
