import sys

import numpy as np
import phonenumbers
import polars as pl
import pytest

from wayfolk.tasks.desensitize.phones import find_countries, spell_phone_numbers


def spell(*spellings, region="CN"):
    return spell_phone_numbers(pl.Series(spellings, dtype=pl.String), region).to_list()


@pytest.mark.parametrize(
    ("region", "number", "spellings"),
    [
        ("CN", "+8613812345678", ["+86 138 1234 5678", "008613812345678", "8613812345678"]),
        (
            "CN",
            "+81312345678",
            ["+81312345678", "0081312345678", "81312345678", "+81 03 1234 5678"],
        ),
        ("DE", "+4915123276000", ["4915123276000", "0151 23276000", "+49 (0)151 23276000"]),
        ("DE", "+494915123456", ["0491 5123456"]),
        ("CN", "95583", ["95583", "+8695583"]),
    ],
)
def test_every_spelling_of_a_number_is_one_number(region, number, spellings):
    assert set(spell(*spellings, region=region)) == {number}


def test_a_mobile_number_from_a_range_that_is_not_in_use_is_one_number_too():
    spellings = "07700 900123", "+447700900123", "447700900123", "7700900123"
    assert set(spell(*spellings, region="GB")) == {"7700900123"}


@pytest.mark.parametrize("region", ["CN", "DE", "US"])
def test_other_ids_stay_as_they_are(region):
    ids = ["12-345", "123-45", "12345", "0012345", "100012345678901", "imsi-7", None]
    assert spell(*ids, region=region) == ids


def test_the_installed_library_has_no_say(monkeypatch):
    monkeypatch.setitem(sys.modules, "phonenumbers", None)
    assert spell("138 1234 5678", "0081312345678") == ["+8613812345678", "+81312345678"]


@pytest.mark.parametrize(
    "region", ["CN", "US", "CA", "GB", "DE", "IN", "IT", "RU", "BR", "DK", "ID", "AR", "JP"]
)
def test_numbers_in_use_are_spelt_and_placed_as_libphonenumber_does(region):
    rng, forms = np.random.default_rng(0), phonenumbers.PhoneNumberFormat
    kinds = (phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE)
    numbers = [phonenumbers.example_number_for_type(region, kind) for kind in kinds * 10]
    for number in numbers:
        number.national_number += int(rng.integers(1000))
    for form in (forms.E164, forms.INTERNATIONAL, forms.NATIONAL):
        spelt = spell(*(phonenumbers.format_number(one, form) for one in numbers), region=region)
        assert spelt == [phonenumbers.format_number(one, forms.E164) for one in numbers]
    assert set(find_countries(pl.Series(spelt))) == {region}
