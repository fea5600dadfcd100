"""The lists of travel sites, service numbers and key cells."""

from functools import lru_cache
from typing import Any

import polars as pl

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.sensitive import is_sensitive, warn_of_unjudged
from wayfolk.storage.tables import Tables
from wayfolk.storage.workspace import key_check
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
    allowed = tuple(job.allow_sensitive)
    starters = _read_starters(job.region if "calls" in tables else None, allowed, key_check())
    return starters | {
        name: _keep_usable(tables[name].read().select(starters[name].columns), allowed)
        for name in starters
        if name in tables
    }


@lru_cache(maxsize=16)
def _read_starters(region: str | None, allowed: tuple[str, ...], key: str) -> dict[str, Any]:
    """Numbers are held as pseudonyms, and so depend on the `key`."""
    starters = {
        "host_keys": read_starter_hosts(),
        "service_numbers": read_starter_numbers(region),
        "key_cells": pl.DataFrame(schema={"cell_id": pl.String, "category": pl.String}),
    }
    return {name: _keep_usable(rows, allowed) for name, rows in starters.items()}


def _keep_usable(rows: pl.DataFrame, allowed: tuple[str, ...]) -> pl.DataFrame:
    return tidy_categories(rows.filter(~is_sensitive(pl.col("category"), allowed)))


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
