"""The lists of travel sites, service numbers and key cells."""

from typing import Any

import polars as pl

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.sensitive import is_sensitive, warn_of_unjudged
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features.calls import read_starter_numbers
from wayfolk.tasks.features.catalogue import (
    MAX_CATEGORIES,
    tidy_categories,
)
from wayfolk.tasks.features.web import read_starter_hosts

LIST_OF_TOPIC = {
    "web_travel": "host_keys",
    "calls_service": "service_numbers",
    "stays_key": "key_cells",
}


def read_lists(tables: Tables, job: OutboundJob) -> dict[str, Any]:
    """The three reference lists: the job's, or else the starters."""
    starters = {
        "host_keys": read_starter_hosts(),
        "service_numbers": read_starter_numbers(job.region if "calls" in tables else None),
        "key_cells": pl.DataFrame(schema={"cell_id": pl.String, "category": pl.String}),
    }
    lists = starters | {
        n: tables[n].read().select(starters[n].columns) for n in starters if n in tables
    }
    is_usable = ~is_sensitive(pl.col("category"), job.allow_sensitive)
    return {name: tidy_categories(rows.filter(is_usable)) for name, rows in lists.items()}


def warn_of_lists(tables: Tables, job: OutboundJob) -> list[str]:
    return [
        alert
        for table in tables.only(*LIST_OF_TOPIC.values()).tables.values()
        for alert in warn_of_unjudged(table.source, table.read()["category"], job.allow_sensitive)
    ]


def list_categories(lists: dict[str, Any]) -> dict[str, list[str]]:
    """By topic, the categories that get features of their own."""
    return {
        topic: _list_commonest(lists[name].group_by("category").len())
        for topic, name in LIST_OF_TOPIC.items()
    }


def _list_commonest(counts: pl.DataFrame) -> list[str]:
    ranked = counts.sort("len", "category", descending=[True, False])
    return ranked["category"].head(MAX_CATEGORIES).to_list()
