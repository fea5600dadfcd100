"""Phone numbers, so that all spellings of one number are one person.

numbering_plans.csv is taken from release 9.0.46 of Google's libphonenumber (Apache License 2.0).
It must never be updated: it decides which ids are phone numbers, and so their pseudonyms. A number
from a range that was opened since is still one person, since its shape gives it away.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import polars as pl

_PHONE = r"^[+(]*[0-9][0-9 ()./-]*$"
_SHORTEST_ABROAD = 11  # digits, with the country's code, of a number written without its prefix
_WRITTEN, _DIGITS, _DIALLED = pl.col("written"), pl.col("digits"), pl.col("dialled")


@dataclass(frozen=True)
class _Plan:
    """One region's numbering plan. All but `region`, `code` and `transform` are patterns."""

    region: str
    code: str
    international_prefix: str | None
    national_prefix: str | None
    transform: str | None  # what replaces the national prefix, where its last group matches
    leading_digits: str | None
    mobile_shape: str | None  # the first digits and the lengths of mobile numbers
    mobile: str | None
    other: str | None

    @property
    def in_use(self) -> str:
        return "|".join(filter(None, (self.mobile, self.other)))


def spell_phone_numbers(ids: pl.Series, region: str) -> pl.Series:
    """Phone numbers in E.164. Short codes lose their country's code, and other ids stay as is.

    >>> ids = pl.Series(["0151 23276000", "4915123276000", "12-345"])
    >>> spell_phone_numbers(ids, "DE").to_list()
    ['+4915123276000', '+4915123276000', '12-345']
    """
    plan, spelt = _read_plans()[region], ids.clone()
    # Most numbers are plain mobile ones, which this finds in a fraction of the time.
    mobiles = ids.str.extract(rf"(?-u)^(?:\+?{plan.code})??({plan.mobile or '$^'})$")
    is_plain = mobiles.is_not_null() & ~mobiles.str.contains(f"^(?:{plan.national_prefix or '$'})")
    others = (ids.str.contains(_PHONE) & ~is_plain).arg_true()
    if len(others):
        spelt.scatter(others, _spell(ids.gather(others), plan))
    return (f"+{plan.code}" + mobiles).zip_with(is_plain, spelt)


def find_countries(numbers: pl.Series) -> pl.Series:
    """The region of each number in E.164; null for other ids, and where it cannot be told."""
    code = numbers.str.extract(rf"^\+({_list_codes()})[0-9]+$")
    rows = pl.DataFrame({"code": code, "national": numbers.str.slice(code.str.len_bytes() + 1)})
    countries = [pl.lit(None, pl.String)]
    for one in code.drop_nulls().unique():
        plans = _group_plans()[one]
        for plan in plans:
            pattern = plan.leading_digits or f"(?:{plan.in_use})$"
            fits = pl.col("national").str.contains(f"(?-u)^(?:{pattern})") if plans[1:] else True
            countries.append(pl.when(pl.col("code") == one, fits).then(pl.lit(plan.region)))
    return rows.with_columns(country=pl.coalesce(countries))["country"]


def drop_country_code(digits: pl.Expr) -> pl.Expr:
    """What is left of digits that could start with a country's code; else null."""
    national = digits.str.extract(rf"^(?:{_list_codes()})0?([1-9][0-9]{{7,10}})$")
    return pl.when(digits.str.len_bytes() >= _SHORTEST_ABROAD).then(national)


def _spell(written: pl.Series, plan: _Plan) -> pl.Series:
    has_plus = _WRITTEN.str.contains(r"^\(*\+")
    after_prefix = _DIGITS.str.extract(f"^(?:{plan.international_prefix})([1-9][0-9]*)$")
    home, national = pl.col("after_code"), pl.col("national")
    abroad = _DIALLED.str.replace(rf"^({_list_codes()})0", "${1}")
    is_abroad = ~_DIALLED.str.starts_with(plan.code)
    has_one_region = _DIALLED.str.contains(rf"^(?:{_list_codes(shared=False)})[0-9]{{7}}")
    is_bare_abroad = ~has_plus & (_DIGITS.str.len_bytes() >= _SHORTEST_ABROAD) & _is_in_use(_DIGITS)
    rows = (
        written.to_frame("written")
        .with_columns(digits=_WRITTEN.str.replace_all(r"\(0\)|[^0-9]", ""))
        .with_columns(dialled=pl.when(has_plus).then(_DIGITS).otherwise(after_prefix))
        .with_columns(
            after_code=pl.coalesce(_DIALLED, _DIGITS).str.extract(f"^{plan.code}([0-9]+)$"),
            national=pl.when(~has_plus).then(_DIGITS),
        )
    )
    # Without a prefix, a short id such as 12-345 is likelier a customer's number than a phone's.
    shortest = 9 if plan.national_prefix else 7
    is_phone = _WRITTEN.str.contains(r"^[0-9]+$|^\(?0") | (_DIGITS.str.len_bytes() >= shortest)
    in_use = pl.coalesce(
        pl.when(_is(national, plan.mobile)).then(_read_national(national, plan)),
        _read_national(home, plan),
        pl.when(is_phone, ~_is(home, plan.mobile_shape).fill_null(False)).then(
            _read_national(national, plan)
        ),
    )
    number = pl.coalesce(
        f"+{plan.code}" + in_use,
        pl.when(is_abroad & ~_is_in_use(_DIALLED) & _is_in_use(abroad)).then("+" + abroad),
        pl.when(is_abroad & (has_plus | has_one_region | _is_in_use(_DIALLED))).then(
            "+" + _DIALLED
        ),
        pl.when(is_bare_abroad).then("+" + _DIGITS),
        _read_new_range(national, plan),
        _read_new_range(home, plan),
        pl.when(has_plus | _DIGITS.str.starts_with(f"00{plan.code}")).then(home),
        _WRITTEN,
    )
    return rows.select(number).to_series()


def _read_national(digits: pl.Expr, plan: _Plan) -> pl.Expr:
    """The number without its national prefix, if it is in use."""
    readings = _drop_national_prefix(digits, plan), digits
    return pl.coalesce(pl.when(_is_in_use(plan.code + one)).then(one) for one in readings)


def _read_new_range(digits: pl.Expr, plan: _Plan) -> pl.Expr:
    """The number without its national prefix, if it could be a mobile's."""
    readings = digits, _drop_national_prefix(digits, plan)
    return pl.coalesce(pl.when(_is(one, plan.mobile_shape)).then(one) for one in readings)


def _drop_national_prefix(digits: pl.Expr, plan: _Plan) -> pl.Expr:
    prefix = f"^(?:{plan.national_prefix or ''})"
    dropped = digits.str.replace(prefix, "")
    if not plan.transform:
        return dropped
    is_rewritten = digits.str.extract(prefix, re.compile(prefix).groups).is_not_null()
    return pl.when(is_rewritten).then(digits.str.replace(prefix, plan.transform)).otherwise(dropped)


def _is_in_use(international: pl.Expr) -> pl.Expr:
    numbers = "|".join(f"{plan.code}(?:{plan.in_use})" for plan in _read_plans().values())
    return _is(international, numbers)


def _is(digits: pl.Expr, pattern: str | None) -> pl.Expr:
    return digits.str.contains(f"(?-u)^(?:{pattern or ''})$")


def _list_codes(shared: bool = True) -> str:
    """The countries' codes as a pattern, with or without those that several regions share."""
    return "|".join(code for code, plans in _group_plans().items() if shared or len(plans) == 1)


@cache
def _group_plans() -> dict[str, list[_Plan]]:
    plans = _read_plans().values()
    return {one.code: [plan for plan in plans if plan.code == one.code] for one in plans}


@cache
def _read_plans() -> dict[str, _Plan]:
    """By region. Services of no region, such as satellite phones, go by their code."""
    table = files(__package__).joinpath("numbering_plans.csv").read_bytes()
    plans = [_Plan(*row) for row in pl.read_csv(table, infer_schema=False).rows()]
    return {plan.region if plan.region.isalpha() else plan.code: plan for plan in plans}
