"""The one spelling of an id, for the inputs, `opt_out`, `forget` and `--reveal` alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from wayfolk.errors import InputError
from wayfolk.tasks.desensitize.names import list_titled, sort_days, tidy_names
from wayfolk.tasks.desensitize.phones import drop_country_code, spell_phone_numbers
from wayfolk.tasks.desensitize.pseudonyms import check_digits, pseudonymise

SHOWN_JOINT = " | "  # between the columns of an id, where it is revealed
LONG_ID = 7  # characters; ids this long do not resemble each other by chance
_WIDEST_PADDING = 20  # digits
_JOINT, _UNSEEN_JOINT = "-", "\x1f"
_QUOTES = "'\"`‘’“”"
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
_WORD = r"\p{Lu}?\p{Ll}+|\p{Lu}+"
_IGNORES_CASE = (
    r"^\P{L}*$"
    r"|@"
    rf"|^(?:{_WORD}|[\p{{L}}\p{{M}}.'-]+(?:[ ,/]+[\p{{L}}\p{{M}}.'-]+)+|\p{{L}}+[.'-]\p{{L}}+)$"
    r"|^(?:0x)?(?:[0-9a-f{}:-]{8,}|[0-9A-F{}:-]{8,})$"
)
_IP_ADDRESS = r"^([01]?\d\d?|2[0-4]\d|25[0-5])(\.([01]\d\d|2[0-4]\d|25[0-5])){3}$"
_VALUE = pl.col("value")

Change = Callable[[pl.Series], pl.Series]


@dataclass
class Ids:
    """Distinct ids as a file writes them, and the job's rules for spelling them.

    >>> Ids([pl.Series(["'138 4145 5331'", "AB-7 | 12.0"])], region="CN").spelt.to_list()
    ['+8613841455331', 'ab-7-12']
    """

    written: list[pl.Series]  # one for each column that the id is made of
    region: str | None = None
    case_sensitive: bool | None = None
    date_format: str | None = "iso"  # of a date beside a name; with None, both stay as written

    def __post_init__(self) -> None:
        self._mended = _mend_and_join(self.written)
        if self.date_format:
            self._mended = tidy_names(self._mended, _UNSEEN_JOINT, self.date_format)
        self._folded = self._mended if self.case_sensitive else self._mended.str.to_lowercase()
        self._is_composite = self._mended.str.contains(_UNSEEN_JOINT, literal=True).fill_null(False)
        self._likeness: pl.DataFrame | None = None
        self.spelt = _map_parts(self._folded, lambda part: part)  # the columns are joined by `-`
        if self.region:
            numbers = spell_phone_numbers(self.spelt, self.region)
            self.spelt = self.spelt.zip_with(self._is_composite, numbers)
        self.pseudonyms = pseudonymise(self.spelt)

    @property
    def shown(self) -> pl.Series:
        """The ids as `--reveal` writes them, and as any input or list may give them back."""
        return reduce(lambda left, right: left + SHOWN_JOINT + right, self.written)

    def refuse_ruined(self, where: str) -> None:
        """Stop on ids that no longer tell people apart."""
        refuse_ruined_ids(self._mended.str.split(_UNSEEN_JOINT).explode(), where)

    def variants(self) -> pl.DataFrame:
        """Numbers that differ between two ids which are spelt alike and need not be one person.

        `joining` tells where the columns meet, and `lettering` the letter case. Both are null
        where there is no doubt.
        """
        doubts = {"joining": (self._folded, self._is_composite)}
        if self.case_sensitive is None:
            parts = _map_parts(
                self._mended, lambda p: p.str.replace(f".*(?:{_IGNORES_CASE}).*", "")
            )
            doubts["lettering"] = parts, parts.str.contains(r"\p{L}")
        variants = pl.DataFrame(schema=dict.fromkeys(["joining", "lettering"], pl.UInt32))
        return variants.clear(len(self.spelt)).with_columns(
            pl.when(is_in_doubt).then(check_digits(texts)).alias(name)
            for name, (texts, is_in_doubt) in doubts.items()
            if is_in_doubt.any()
        )

    @property
    def likeness(self) -> pl.DataFrame:
        """Pseudonyms that stay the same when an id loses its zeros, its plus or its punctuation.

        `whole` is that of the whole id, and `national` that of a phone number without its country's
        code. Two ids are alike if the `whole` of one is the `whole` or `national` of the other.
        """
        if self._likeness is None:
            parts = sort_days(self._folded, _UNSEEN_JOINT).zip_with(self._is_composite, self.spelt)
            bare = _map_parts(parts, _strip_to_essentials).alias("value")
            national = bare.to_frame().select(drop_country_code(_VALUE)).to_series()
            self._likeness = pl.select(
                whole=pseudonymise(bare, "like"),
                national=pseudonymise(national, "like"),
                is_long=bare.str.len_chars() >= LONG_ID,
            )
        return self._likeness

    def list_other_spellings(self) -> pl.DataFrame:
        """How each `row`'s number would be `spelt` with other zeros, plus or country's code."""
        digits = self.spelt.str.replace_all(r"[ ()]", "").str.extract(r"^\+?0*([0-9]+)$")
        national = drop_country_code(_VALUE)
        padded = [_VALUE.str.zfill(width) for width in range(1, _WIDEST_PADDING + 1)]
        forms = pl.concat_list(*padded, "+" + _VALUE, national, "0" + national).list.unique()
        rows = digits.to_frame("value").with_row_index("row").select("row", spelt=forms)
        rows = rows.explode("spelt").drop_nulls()
        numbers = rows.with_columns(spelt=replace(self, written=[rows["spelt"]]).spelt)
        names = (one.to_frame("spelt").with_row_index("row") for one in self.list_name_spellings())
        return pl.concat([numbers, *names]).drop_nulls()

    def list_name_spellings(self) -> list[pl.Series]:
        """Ids of a name and a date in either order of the date, and as format 1 had them."""
        if not self._is_composite.any():
            return []
        orders = [replace(self, date_format=order) for order in ("day_first", "month_first")]
        forms = [ids._mended for ids in (*orders, replace(self, date_format=None))]
        forms += [titled for form in forms for titled in list_titled(form, _UNSEEN_JOINT)]
        forms = [form if self.case_sensitive else form.str.to_lowercase() for form in forms]
        return [form.str.replace_all(_UNSEEN_JOINT, _JOINT, literal=True) for form in forms]


def mend_ids(values: pl.Series, is_id: bool = True) -> pl.Series:
    """Undo what exports do to ids without loss: `="007"`, `'007'`, `123.00` and `1,234,567`."""
    if values.str.contains(r"^\+?[0-9A-Za-z_-]+$").all():
        return values.alias("value")
    # An id has no fraction, so its points mark thousands, unless it is an IP address.
    thousands = (
        r"^[1-9]\d{0,2}((,\d{3})+|( \d{3})+|(\.\d{3})+)$" if is_id else r"^[1-9]\d{0,2}( \d{3})+$"
    )
    wrapped = rf'^(?:="(.*)"|[{_QUOTES}]+ *(.*?) *[{_QUOTES}]*)$'
    zeros = r"^(?:(-?\d{1,3})[.,](?:0{1,2}|0{4,})|(-?\d{4,})[.,]0+|(.{10})[ T]00:00:00(?:\.0+)?)$"
    return (
        values.to_frame("value")
        .select(_VALUE.str.normalize("NFKC").str.replace_all(r"[\u200b-\u200f\ufeff\x00]", ""))
        .select(_VALUE.str.replace(wrapped, "${1}${2}").str.replace(zeros, "${1}${2}${3}"))
        .select(
            pl.when(_VALUE.str.contains(thousands) & ~_VALUE.str.contains(_IP_ADDRESS))
            .then(_VALUE.str.replace_all("[,. ]", ""))
            .otherwise(_VALUE.str.replace_all(r"\s+", " "))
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


def refuse_merged_ids(variants: dict[str, list[pl.LazyFrame | None]]) -> None:
    """Stop where ids that differ have one pseudonym. `variants` are by the inputs' names."""
    causes = {
        "lettering": "differ only in letter case, as `aB1` and `Ab1` do.\nSay at the top of the "
        "job file whether such ids are two people:  case_sensitive_ids = true  or  false",
        "joining": "are made of columns that differ but join to the same text, as (1-2, 3) and "
        "(1, 2-3) do.\nExport one column that tells them apart, and name it as  columns.person_id",
    }
    rows = [
        one.with_columns(source=pl.lit(name))
        for name in variants
        for one in variants[name]
        if one is not None
    ]
    if not rows:
        return
    people = pl.concat(rows).group_by("person").agg(pl.min(*causes) != pl.max(*causes)).collect()
    for doubt, cause in causes.items():
        if len(merged := people.filter(doubt)):
            sources = pl.concat(rows).join(merged.lazy(), "person").collect()["source"]
            names = " and ".join(sources.unique().sort())
            raise InputError(f"{names}: in {len(merged):,} cases, two ids {cause}")


def _mend_and_join(columns: list[pl.Series]) -> pl.Series:
    """The columns' text with an unseen mark between them, also where one column shows several."""
    if len(columns) == 1:
        joined = columns[0].str.replace_all(SHOWN_JOINT, _UNSEEN_JOINT, literal=True)
        return _map_parts(joined, mend_ids, _UNSEEN_JOINT)
    parts = map(mend_ids, columns)
    return reduce(lambda left, right: left + _UNSEEN_JOINT + right, parts)


def _map_parts(ids: pl.Series, change: Change, joint: str = _JOINT) -> pl.Series:
    """Change each column's part of the ids, and join the parts."""
    if not ids.str.contains(_UNSEEN_JOINT, literal=True).any():
        return change(ids)
    joints = ids.str.count_matches(_UNSEEN_JOINT, literal=True).fill_null(0).to_numpy().max()
    parts = ids.str.split_exact(_UNSEEN_JOINT, int(joints)).struct.unnest()
    changed = pl.concat_str(
        [pl.lit(change(part)) for part in parts], separator=joint, ignore_nulls=True
    )
    return pl.select(pl.when(ids.is_not_null()).then(changed)).to_series()


def _strip_to_essentials(ids: pl.Series) -> pl.Series:
    """Long numbers lose all punctuation. In other ids it may tell `1-23` from `12-3`, and stays."""
    words = ids.str.replace_all(r"[\W_]+", _JOINT).str.strip_chars(_JOINT)
    joined = words.str.replace_all(_JOINT, "", literal=True)
    words = joined.zip_with(joined.str.contains(r"^[0-9a-fA-F]{9,}$"), words)
    return words.str.replace_all(r"\b0+(\w)", "${1}")
