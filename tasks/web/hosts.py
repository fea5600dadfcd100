"""Matching hosts to a list of patterns, at a cost that does not grow with the list."""

from importlib.resources import files

import polars as pl

from wayfolk.tasks.desensitize.text import hash_hosts

MAX_LABELS = 6  # in a pattern


def read_starter_hosts() -> pl.DataFrame:
    """The `pattern` and `category` of well-known travel sites."""
    return pl.read_csv(files(__package__).joinpath("host_keys.csv").read_bytes())


def match_hosts(hosts: pl.Series, keys: pl.DataFrame) -> pl.DataFrame:
    """The `category` of each distinct hashed `host` that matches a `pattern` of `keys`.

    A pattern with a dot matches that host and those under it. One with none matches any whole
    label. An IP address matches only itself. Of several patterns the longest wins.

    >>> keys = pl.DataFrame({"pattern": ["booking.com"], "category": ["hotels"]})
    >>> hosts = hash_hosts(pl.Series(["m.booking.com", "notbooking.com"]))
    >>> match_hosts(hosts, keys).rows() == [(hosts[0], "hotels")]
    True
    """
    bare = pl.col("pattern").str.to_lowercase().str.replace(r"^([a-z]+://)?[*.]*", "")
    patterns = keys.select("category", pattern=bare.str.replace(r"\.?(:\d+)?(/.*)?$", ""))
    patterns = patterns.with_columns(
        pattern=hash_hosts(patterns["pattern"]), length=pl.col("pattern").str.len_bytes()
    )
    host, labels = pl.col("host"), pl.col("host").str.split(".")
    distinct = hosts.drop_nulls().unique().alias("host").to_frame()
    parts = [
        distinct.with_columns(pattern=host),
        distinct.with_columns(pattern=labels).explode("pattern"),
        *(
            distinct.filter(labels.list.len() > count).with_columns(
                pattern=labels.list.tail(count).list.join(".")
            )
            for count in range(2, MAX_LABELS + 1)
        ),
    ]
    matches = pl.concat(parts).join(patterns, on="pattern")
    ranked = matches.sort("length", "category", descending=[True, False])
    return ranked.unique("host", keep="first").select("host", "category")
