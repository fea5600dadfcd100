"""Telling which of a table's other columns could identify a person."""

import re
from functools import lru_cache

import numpy as np
import polars as pl

from wayfolk.sensitive import SUBJECTS, is_sensitive, split_words
from wayfolk.tasks.ingest.times import MONTH

EMAIL = r"[^\s@]+@[^\s@]+\.[A-Za-z]{2,}"
URL = r"(?i)^([a-z][a-z0-9+.-]*://|www\.)\S+$|^[\w-]+(\.[\w-]+)*\.[a-z]{2,}[/?]\S*$"
# A cell that holds one of these is emptied, whatever its column.
IDENTIFIER = rf"{EMAIL}|(\d[ ()-]{{0,2}}){{9,}}|\d{{7}}|://"
DATE = r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T][\d:.]+)?$"
_MONTH = rf"(?i:{MONTH})\.?"
_DATE_OR_TIME = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}年\d\d?月\d\d?日"
    rf"|\d\d?[- ]?{_MONTH}[- ]?(\d\d|\d{{4}})|{_MONTH} \d\d?,? \d{{4}})([ T]\d.*)?$"
)
COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
PHONE_DIGITS = 7  # the fewest that a phone number has
LONG_NUMBER = rf"^[-+]?\d{{{PHONE_DIGITS},}}$"

PHONES = "holds phone numbers"
IDS = "holds phone numbers or other ids"
ID_LIKE = "looks like an id"
NEARLY_UNIQUE = "nearly every value differs, as in an id or free text"
DATES = "holds dates, which are no feature; map it under `columns` if it is `birth_date` or `time`"
VARIED = (NEARLY_UNIQUE, DATES)
SENSITIVE = f"tells of {SUBJECTS}"

_WHOSE = (
    r"((first|last|full|given|family|middle|maiden|nick|sur|user|customer|client|contact"
    r"|subscriber|passenger|holder|account|owner|guest|member|home|work|billing|postal|street"
    r"|alt|other|primary|secondary|emergency|spouse) ?)*"
)
_WHICH = r"( (\d|a|b|home|work|on \w+))?"
_NUMBER = rf"( ?(no|nr|num|number))?\d?{_WHICH}"
_HEADERS = {
    "holds names": rf"{_WHOSE}names?{_WHICH}|.*(姓名|名字|户名)",
    PHONES: (
        rf"{_WHOSE}(tel|(tele|cell|mobile)? ?phone|mobile|msisdn){_NUMBER}|.*(手机号|电话)(号?码)?"
    ),
    "holds e-mail addresses": rf"{_WHOSE}e? ?mail( address)?|邮箱",
    "holds addresses": rf"{_WHOSE}(ip )?(address|street)( line)?( ?\d)?|.*(地址|住址)",
    IDS: (
        rf"(.* )?(imsi|imei|iccid|iban|ssn|passport|national id|id card|card number){_NUMBER}"
        r"|.*(身份证|证件号).*"
    ),
}
_VALUES = {
    "holds e-mail addresses": EMAIL,
    PHONES: (
        r"^(\+|00|\()\d[\d ()./-]{6,}\d$|^0?\d{2,5}[ -]\d{3,4}[ -]\d{4}$|^0\d{2,4}[ -]?\d{6,8}$"
    ),
    IDS: r"^\d{17}[xX]$|^\d{3}-\d\d-\d{4}$|^[A-Z]{1,2} ?\d{6,9} ?[A-Z]?$",
    "holds addresses": r"^(\d{1,3}\.){3}\d{1,3}$",
}
_ID_WORD = (
    r"(.* )?(id|uid|uuid|guid|key|no|nr|number|code|index|ref)"
    r"|.*(user|customer|person)id|.*(编号|号码)"
)
_CODE_WORD = (
    r"(.* )?(id|uid|uuid|guid|key|no|nr|number|code|ref|sku|upc|ean"
    r"|order|session|invoice|basket|transaction|receipt|ticket)|.*(编号|单号)"
)
_BIRTH = r"birth|\b(dob|d o b|born|bday)\b|geburt|naissance|nacimiento|出生|生日"
_DATE_WORD = r"\b(date|dt|day|time|dob|datum|fecha)$|^date\b|\w (on|at)$|日期"
_EXCEL_DAYS = (25_569, 62_093)  # from 1970 to 2070
_WHO = "user|customer|person|subscriber|account|member|client"
_PERSON_WORD = r"(.* )?(name|customer|client|contact|subscriber|passenger|holder|owner|guest|user)"


def holds_identifier(texts: pl.Series) -> pl.Series:
    """Whether each text has an e-mail address, a URL or a long number that is no date."""
    return texts.str.contains(IDENTIFIER) & ~texts.str.contains(DATE)


def list_sensitive(headers: list[str], allowed: list[str]) -> set[str]:
    names = pl.Series(headers, dtype=pl.String)
    return set(names.filter(pl.select(is_sensitive(pl.lit(names), allowed)).to_series()))


def find_danger(header: str, values: pl.Series, counts: np.ndarray, ids: pl.Series) -> str | None:
    """Why a column that is not sensitive must be dropped, if it must.

    `counts` are the people with each distinct value, and `ids` the table's own ids of people.
    """
    words = _read_header(header)
    is_flag = len(values) <= 3 and counts.sum() >= 20 and not (values.str.len_chars() > 20).any()
    for danger, pattern in _HEADERS.items():
        if re.fullmatch(pattern, words) and not is_flag:
            return danger
    for danger, pattern in _VALUES.items():
        if counts[values.str.contains(pattern).to_numpy()].sum() > 0.2 * counts.sum():
            return danger
    if _refers_to_people(values, ids):
        return IDS
    return _find_unique(words, values, int(counts.sum())) if len(values) else None


def names_a_code(header: str) -> bool:
    """Whether a log's column is named like an order's or a product's number, and no person's."""
    words = _read_header(header)
    is_personal = re.search(rf"{_WHO}|peer|party|call|contact|card|device", words)
    is_dangerous = any(re.fullmatch(pattern, words) for pattern in _HEADERS.values())
    return bool(re.fullmatch(_CODE_WORD, words) and not is_personal and not is_dangerous)


def may_be_code(danger: str | None, values: pl.Series, ids: pl.Series) -> bool:
    """Whether values that look like ids are of things, so that a hash of them may be counted."""
    return danger in (IDS, ID_LIKE) and not _refers_to_people(values, ids)


def may_be_dates(header: str, values: pl.Series) -> pl.Series:
    """Whether each value is spelt as a date. Under a date's header, a number may be one."""
    is_date = values.str.contains(_DATE_OR_TIME)
    if _is_named(header, _DATE_WORD):
        is_day_number = values.cast(pl.Float64, strict=False).is_between(*_EXCEL_DAYS)
        is_date |= values.str.contains(COMPACT_DATE) | is_day_number.fill_null(False)
    return is_date


def holds_dates(header: str, values: pl.Series) -> bool:
    """Whether a column is of dates, other than those of birth. Version 1.2.10 is no date."""
    return not _is_named(header, f"{_BIRTH}|version|firmware|版本") and _look_like_dates(
        header, values
    )


def holds_births(header: str, values: pl.Series) -> bool:
    return _is_named(header, _BIRTH) and _look_like_dates(header, values)


def _is_named(header: str, pattern: str) -> bool:
    return bool(re.search(pattern, _read_header(header)))


def _look_like_dates(header: str, values: pl.Series) -> bool:
    return may_be_dates(header, values).sum() > 0.9 * len(values)


def may_be_person_id(header: str, danger: str) -> bool:
    """Whether a dropped column could be the table's own id."""
    return danger in (PHONES, IDS, ID_LIKE) or (danger == NEARLY_UNIQUE and "id" in header.lower())


@lru_cache(4096)
def _read_header(header: str) -> str:
    """Its words. A log's daily files all ask the same."""
    return pl.select(split_words(pl.lit(header))).item()


def _refers_to_people(values: pl.Series, ids: pl.Series) -> bool:
    """Whether the numbers are other people's ids. Low ids are too like counts to tell."""
    numbers, known = (
        one.cast(pl.Int64, strict=False).drop_nulls().to_numpy() for one in (values, ids)
    )
    if min(len(numbers), len(known)) <= 20 or known.min() < 1000:
        return False
    referred = numbers[np.isin(numbers, known)]
    return len(referred) > 0.9 * len(values) and np.ptp(referred) > np.ptp(known) / 2


def _find_unique(words: str, values: pl.Series, rows: int) -> str | None:
    digits = values.str.extract(r"^(\d+)(?:\.0)?$").drop_nulls()
    is_short = digits.str.len_bytes() <= PHONE_DIGITS
    is_price_or_date = digits.str.contains(rf"^\d{{6}}00$|{COMPACT_DATE}")
    lengths = digits.filter(~is_short & ~is_price_or_date).str.len_bytes()
    # Amounts vary in length; phone numbers and national ids do not.
    if len(lengths) and lengths.unique_counts().sort()[-1] > 0.9 * len(values):
        return IDS
    is_number = values.cast(pl.Float64, strict=False).count() > len(values) / 2
    is_whole = len(digits) == len(values)
    is_varied = len(values) > rows / 2
    if re.fullmatch(_ID_WORD, words) and (is_whole or not is_number):
        names_a_person = re.search(_WHO, words)
        if is_varied or (names_a_person and len(values) > 50):
            return ID_LIKE
    if is_whole and len(values) == rows > 20:
        numbers = digits.cast(pl.Int64, strict=False).sort()
        if numbers[-1] - numbers[0] < 2 * rows or digits.str.len_bytes().n_unique() == 1:
            return ID_LIKE
    if is_number or values.str.contains(URL).sum() > len(values) / 2:
        return None
    is_named = re.fullmatch(_PERSON_WORD, words) and len(values) > 50
    if not (is_named or (is_varied and len(values) > 10)):
        return None
    return DATES if values.str.contains(DATE).all() else NEARLY_UNIQUE
