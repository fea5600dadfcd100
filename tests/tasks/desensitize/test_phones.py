import numpy as np
import phonenumbers
import polars as pl
import pytest

from wayfolk.tasks.desensitize.phones import _parse, read_phone_numbers


def read(*spellings, region="CN"):
    return read_phone_numbers(pl.Series(spellings, dtype=pl.String), region).rows()


def test_every_spelling_of_a_number_is_one_number():
    spellings = ["+86 138 1234 5678", "008613812345678", "8613812345678", "138-1234-5678"]
    assert set(read(*spellings)) == {("+8613812345678", "CN")}


def test_a_number_abroad_has_its_country_in_every_spelling():
    assert set(read("+81312345678", "0081312345678", "81312345678")) == {("+81312345678", "JP")}


def test_short_codes_and_other_ids_survive():
    assert read("95583", "+8695583", "imsi-7", None) == [
        ("95583", None), ("95583", None), ("imsi-7", None), (None, None)
    ]  # fmt: skip


@pytest.mark.parametrize(
    "region", ["CN", "US", "CA", "GB", "DE", "IN", "IT", "RU", "BR", "DK", "ID"]
)
def test_matching_all_at_once_agrees_with_parsing_each_number(region):
    rng, code = np.random.default_rng(0), phonenumbers.country_code_for_region(region)
    kinds = (phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE)
    examples = [phonenumbers.example_number_for_type(region, kind) for kind in kinds]
    nationals = [
        national[:kept] + "".join(map(str, rng.integers(10, size=len(national) - kept)))
        for national in map(phonenumbers.national_significant_number, examples)
        for kept in (0, 1, 2, 4) * 15
    ]
    prefixes = ["", "0", f"+{code}", f"00{code}", f"{code}", f"+{code}0"]
    spellings = [prefix + national for prefix in prefixes for national in nationals]
    assert read(*spellings, region=region) == [_parse(one, region) for one in spellings]
