"""Phone numbers, so that all spellings of one number are one person."""

from functools import lru_cache

import polars as pl


def read_phone_numbers(values: pl.Series, region: str) -> pl.DataFrame:
    """`number` in E.164 with its `country`. Short codes and other ids stay, with no country."""
    is_phone = values.str.contains(r"^[+(]*\d[\d ()./-]*$").fill_null(False)
    digits = values.filter(is_phone).str.replace_all(r"\(0\)|[^\d+]", "")
    parsed = pl.DataFrame(
        [_parse(number, region) for number in digits],
        schema={"number": pl.String, "country": pl.String},
        orient="row",
    )
    rows = is_phone.arg_true()
    countries = pl.Series("country", [None], pl.String).new_from_index(0, len(values))
    return pl.DataFrame(
        {
            "number": values.clone().scatter(rows, parsed["number"]),
            "country": countries.scatter(rows, parsed["country"]),
        }
    )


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
        if is_dialled_abroad or phonenumbers.is_valid_number_for_region(number, country):
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164), country
    home = phonenumbers.country_code_for_region(region)
    return digits.removeprefix(f"+{home}").removeprefix(f"00{home}"), None
