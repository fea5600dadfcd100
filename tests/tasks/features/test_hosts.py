import polars as pl
import pytest
from reading import read_column

from wayfolk.tasks.desensitize.text import hash_hosts
from wayfolk.tasks.features.web import match_hosts, read_starter_hosts

KEYS = pl.DataFrame(
    {
        "pattern": [
            "booking.com",
            "https://Flights.Booking.com/",
            "*.agoda.com",
            "evisa",
            "10.0.0.1",
            "0.2",
        ],
        "category": ["hotels", "flights", "hotels", "visa", "roaming", "roaming"],
    }
)


@pytest.mark.parametrize(
    ("url", "category"),
    [
        ("booking.com", "hotels"),
        ("m.booking.com", "hotels"),
        ("HTTPS://M.Booking.com:443/hotel?id=1", "hotels"),
        ("notbooking.com", None),
        ("booking.com.example.org", None),
        ("www.flights.booking.com", "flights"),
        ("www.agoda.com", "hotels"),
        ("evisa.gov.example", "visa"),
        ("televisa.example", None),
        ("10.0.0.1:8080", "roaming"),
        ("10.0.0.2", None),
    ],
)
def test_a_pattern_matches_whole_labels_and_the_longest_wins(tmp_path, url, category):
    hosts = pl.Series(read_column(tmp_path, "host", [url]))
    assert match_hosts(hosts, KEYS)["category"].to_list() == [category] * bool(category)


def test_the_starter_list_knows_a_hotel_site():
    assert (
        match_hosts(hash_hosts(pl.Series(["m.booking.com"])), read_starter_hosts())["category"][0]
        == "hotels"
    )
