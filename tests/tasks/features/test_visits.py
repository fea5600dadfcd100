from datetime import date, datetime
from types import SimpleNamespace

import polars as pl

from wayfolk.tasks.desensitize.text import hash_hosts
from wayfolk.tasks.features.measures import Window
from wayfolk.tasks.features.web import sort_visits
from wayfolk.tasks.outbound.records import sort_sightings

PEOPLE = pl.Series(["ann", "bob"])
WEB = pl.DataFrame(
    {
        "person_id": ["ann", "ann", "bob", "bob"],
        "time": datetime(2025, 3, 14, 12),
        "host": ["booking.com", "booking.com", None, "news.example"],
        "app_id": ["com.Sky", "com.Sky", "com.Sky", None],
        "cell_id": ["7", "7", "8", None],
    }
)


def test_a_visit_takes_its_hosts_category_or_else_its_apps():
    keys = pl.DataFrame({"pattern": ["booking.com", "com.sky"], "category": ["hotels", "flights"]})
    topics = sort_visits(WEB.with_columns(hash_hosts(WEB["host"]))[1:].lazy(), PEOPLE, keys)
    assert sorted(topics["web_travel"].select("person", "category").rows()) == [
        (0, "hotels"),
        (1, "flights"),
    ]
    assert len(topics["web_all"]) == 3


def test_without_signalling_a_visit_from_a_key_cell_counts_as_a_stay_there():
    shard = {"web": SimpleNamespace(columns=WEB.columns, scan=lambda by: WEB.lazy())}
    keys = pl.DataFrame({"cell_id": ["7"], "category": ["airport"]})
    topics = sort_sightings(shard, PEOPLE, keys, Window(date(2025, 3, 15), 7))
    assert topics["stays_key"].select("person", "category").rows() == [(0, "airport")]
