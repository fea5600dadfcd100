"""Numbers as people write them: with decimal commas and thousands separators."""

from pathlib import Path

import polars as pl

from wayfolk.errors import InputError

_GAP = r"[ '’\u00a0\u202f]"
_GROUPED = {
    ".": rf"^[-+]?[1-9]\d{{0,2}}((,\d{{2,3}})*,\d{{3}}|({_GAP}\d{{3}})+)(\.\d+)?$",
    ",": rf"^[-+]?([1-9]\d{{0,2}}((\.|{_GAP})\d{{3}})+(,\d+)?|\d*,\d+([eE][-+]?\d+)?)$",
}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_ONLY = {
    ".": r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)\.\d+$|^[-+]?[1-9]\d{0,2}(,\d{3}){2,}$",
    ",": r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+$|^[-+]?[1-9]\d{0,2}(\.\d{3}){2,}$",
}


def find_decimal_mark(path: Path, columns: dict[str, pl.Series], separator: str) -> str:
    """The mark that the values show. `1,234` alone shows none where semicolons part the fields."""
    counts = dict.fromkeys(_ONLY, 0)
    unsure = None
    for header, values in columns.items():
        is_either = values.str.contains(_EITHER)
        unsure = unsure or (header if is_either.any() else None)
        for mark, pattern in _ONLY.items():
            counts[mark] += int((values.str.contains(pattern) & ~is_either).sum())
    if unsure and separator == ";" and not any(counts.values()):
        raise InputError(
            f"{path.name}: numbers in '{unsure}' look like 1,234 or 1.234, which may be thousands "
            'or decimals. Say which in the job:  decimal = ","  or  decimal = "."'
        )
    return "," if counts[","] > counts["."] else "."


def plain_numbers(values: pl.Series, decimal: str) -> pl.Series:
    """Spell numbers as `-1234.5`, also `(1,234.50)` and `€5-`. All other text stays as it is."""
    if decimal == "." and values.cast(pl.Float64, strict=False).count() == values.count():
        return values
    text, plain = pl.col("text"), pl.col("plain")
    bare = plain.str.replace_all(rf"[^\d{decimal}eE+-]", "").str.replace(",", ".", literal=True)
    return (
        values.to_frame("text")
        .with_columns(plain=text.str.normalize("NFKC").str.replace_all(r" ?[$€£¥₹%] ?", ""))
        .with_columns(plain.str.replace(r"^(?:−(.*)|\((.*)\)|(.*)-)$", "-${1}${2}${3}"))
        .with_columns(
            plain=pl.when(plain.str.contains(_GROUPED[decimal])).then(bare).otherwise(plain)
        )
        .select(
            pl.when(plain.cast(pl.Float64, strict=False).is_not_null()).then(plain).otherwise(text)
        )
        .to_series()
    )


def parse_numbers(values: pl.Series, decimal: str) -> pl.Series:
    """Finite numbers; whatever else becomes null."""
    numbers = values.cast(pl.Float64, strict=False)
    if decimal == "," or numbers.null_count() > values.null_count():
        numbers = plain_numbers(values, decimal).cast(pl.Float64, strict=False)
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()
