"""Identifiers: mending their spelling, refusing ruined ones, and making pseudonyms."""

import polars as pl
import polars_hash

from wayfolk.errors import InputError
from wayfolk.storage.key import read_key

PSEUDONYM_DIGITS = 32  # 128 bits

_RUINED = {
    r"^\d([.,]\d+)?[eE]\+\d+$|^\d\.\d+e\d\d$": (
        "has ids such as 8.96529E+19, whose last digits a spreadsheet has lost. "
        "Export the column again as text"
    ),
    r"\w\*{2,}|\*{2,}\w|\d{3}[xX#•]{4,}\d\d": (
        "has masked ids such as 138****1234, which would merge different people. "
        "Export the full ids: only their pseudonyms are stored"
    ),
}
_TITLES = (
    r"\b(mr|mrs|ms|miss|mstr|master|mx|dr|prof|rev|sir|lady|mme|mlle|chd|inf|jr|sr)\b\.?|先生|女士"
)


def pseudonymise(values: pl.Series, space: str = "") -> pl.Series:
    """HMAC-SHA256 under the user's key, as 32 hexadecimal digits.

    What is not a person names its `space`, so that booking 7 is not person 7.
    """
    values = f"{space}\x1f" + values if space else values
    hashed = polars_hash.col("value").chash.hmac_sha256(key=read_key())
    return values.to_frame("value").select(hashed.str.head(PSEUDONYM_DIGITS)).to_series()


def mend_ids(values: pl.Series, decimal: str = ".") -> pl.Series:
    """Undo what spreadsheets do to ids without loss: `="007"`, `'007`, `123.0` and `1,234,567`."""
    if values.str.contains(r"^\+?[0-9A-Za-z_-]+$").all():
        return values.alias("value")
    text = pl.col("value")
    thousands = r"[, ]" if decimal == "." else r"[. ]"
    return (
        values.to_frame("value")
        .select(text.str.normalize("NFKC").str.replace_all(r"[\u200b-\u200f\ufeff\x00]", ""))
        .select(text.str.replace(r"""^(?:="(.*)"|'(.*)|(\d+)[.,]0{1,2})$""", "${1}${2}${3}"))
        .select(
            pl.when(text.str.contains(rf"^[1-9]\d{{0,2}}({thousands}\d{{3}})+$"))
            .then(text.str.replace_all(thousands, ""))
            .otherwise(text.str.replace_all(r"\s+", " "))
        )
        .to_series()
    )


def refuse_ruined_ids(values: pl.Series, where: str) -> None:
    """Stop on ids that no longer tell people apart."""
    for pattern, problem in _RUINED.items():
        if values.str.contains(pattern).any():
            raise InputError(f"{where} {problem}.")
    # A float keeps 16 digits; what follows them is zeros, or what rounding left there.
    long = values.filter(values.str.contains(r"^[1-9][0-9]{16,30}$")).head(100)
    are_floats = all(not id_[16:].strip("0") or float(id_) == int(id_) for id_ in long)
    if are_floats and sum(len(id_) - 16 for id_ in long) >= 8:
        raise InputError(
            f"{where} has long ids that a spreadsheet has rounded to 15 digits. "
            "Export the column again as text."
        )


def fold_names(values: pl.Series) -> pl.Series:
    """A name without titles, accents or letter case."""
    plain = values.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()
    untitled = plain.str.replace_all(_TITLES, " ").str.replace_all(r"\s+", " ").str.strip_chars()
    return untitled.replace("", None)


def extract_surnames(names: pl.Series) -> pl.Series:
    """The surname in `SMITH/JOHN MR`, `Smith, Mr. John`, `John Smith` or `王小明`."""
    name = pl.col("name")
    surname = pl.coalesce(
        name.str.extract(r"^([^,/]+?)\s*[,/]"),
        name.str.extract(r"^(欧阳|司马|上官|诸葛|\p{Han})"),
        name.str.extract(r"(\S+)$"),
    )
    return fold_names(names).to_frame("name").select(surname).to_series()
