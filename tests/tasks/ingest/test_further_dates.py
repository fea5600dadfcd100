"""Further columns of dates, in the inputs that take them."""

from dataclasses import replace

import pytest
from reading import PEOPLE, read_text

DATED = replace(PEOPLE, takes_dates=True)


def read_one(folder, header, cell):
    return read_text(folder, f'person_id,{header}\np1,"{cell}"\n', DATED)


@pytest.mark.parametrize(
    "cell",
    ["2023-01-24 10:30", "24/01/2023", "1/24/23", "24-Jan-2023", "Jan 24, 2023", "2023年1月24日"],
)
def test_a_date_is_stored_as_its_day_however_it_is_spelt(tmp_path, cell):
    assert read_one(tmp_path, "signed", cell)[0]["other:signed"].item() == "2023-01-24"


def test_a_version_is_no_date(tmp_path):
    meaning = read_one(tmp_path, "app_version", "1.2.10")[1].meaning
    assert meaning.roles == {"app_version": "text"}


def test_a_date_of_birth_is_dropped(tmp_path):
    assert list(read_one(tmp_path, "cust_dob", "1980-01-24")[1].meaning.dropped) == ["cust_dob"]
