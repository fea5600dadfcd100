"""Phone numbers, so that all spellings of one number are one person."""

from functools import lru_cache

import polars as pl


def read_phone_numbers(values: pl.Series, region: str) -> pl.DataFrame:
    """`number` in E.164 with its `country`. Short codes and other ids stay, with no country."""
    is_phone = values.str.contains(r"^[+(]*\d[\d ()./-]*$").fill_null(False)
    digits = values.filter(is_phone).str.replace_all(r"\(0\)|[^\d+]", "")
    parsed = _read_home_numbers(digits, region)
    rest = parsed["number"].is_null().arg_true()
    others = pl.DataFrame(
        [_parse(number, region) for number in digits.gather(rest)], parsed.schema, orient="row"
    )
    parsed = pl.DataFrame([column.scatter(rest, others[column.name]) for column in parsed])
    rows = is_phone.arg_true()
    countries = pl.Series("country", [None], pl.String).new_from_index(0, len(values))
    return pl.DataFrame(
        {
            "number": values.clone().scatter(rows, parsed["number"]),
            "country": countries.scatter(rows, parsed["country"]),
        }
    )


def _read_home_numbers(digits: pl.Series, region: str) -> pl.DataFrame:
    """Most numbers are plain ones of the home country: match those to its patterns all at once."""
    pattern, code = _describe_home_numbers(region)
    national = pl.first().str.extract(pattern)
    # One that seems to start with the country's code could be read in two ways.
    number = pl.when(~national.str.starts_with(str(code))).then(f"+{code}" + national)
    numbers = digits.to_frame().select(
        number=number if pattern else pl.repeat(None, pl.len(), dtype=pl.String)
    )
    return numbers.with_columns(
        country=pl.when(pl.col("number").is_not_null()).then(pl.lit(region))
    )


def _describe_home_numbers(region: str) -> tuple[str, int]:
    """A pattern that captures a valid national number, and the country's code.

    It is empty where numbers are rewritten, or where another country has first claim on the code.
    """
    import phonenumbers

    plan = phonenumbers.PhoneMetadata.metadata_for_region(region)
    code = phonenumbers.country_code_for_region(region)
    is_first = phonenumbers.region_code_for_country_code(code) == region
    if plan is None or plan.national_prefix_transform_rule or not is_first:
        return "", code
    kinds = [kind.national_number_pattern for kind in (plan.mobile, plan.fixed_line) if kind]
    valid = "|".join(filter(None, kinds))
    prefix = rf"(?:\+|{plan.international_prefix})?{code}|{plan.national_prefix or ''}"
    return f"(?-u)^(?:{prefix})??({valid})$", code


@lru_cache(maxsize=2_000_000)
def _parse(digits: str, region: str) -> tuple[str, str | None]:
    import phonenumbers

    bare_international = ["+" + digits] if len(digits) > 10 and digits[0] not in "+0" else []
    for spelling in [digits, *bare_international]:
        try:
            number = phonenumbers.parse(spelling, region)
        except phonenumbers.NumberParseException:
            continue
        country = phonenumbers.region_code_for_number(number)
        is_dialled_abroad = spelling == digits and country not in (region, None)
        if is_dialled_abroad or phonenumbers.is_valid_number_for_region(number, country or ""):
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164), country
    home = phonenumbers.country_code_for_region(region)
    return digits.removeprefix(f"+{home}").removeprefix(f"00{home}"), None
