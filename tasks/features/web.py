"""A web log as the topics that features measure, with its hosts matched to a list of patterns."""

from importlib.resources import files

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.tasks.desensitize.text import hash_hosts
from wayfolk.tasks.features.measures import Topics, number_people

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


def sort_visits(web: pl.LazyFrame, people: pl.Series, host_keys: pl.DataFrame) -> Topics:
    """All visits, and those whose host or else whose app is on the list."""
    held = web.collect_schema()
    amounts = {"bytes": "bytes", "seconds": "duration_s"}
    kept = {ours: pl.col(name).clip(0) for ours, name in amounts.items() if name in held}
    rows = web.select("person_id", "time", "host", pl.col("^app_id$"), **kept).collect()
    numbered = rows.with_columns(pl.col("host").hash())
    hosts = rows["host"].filter(numbered["host"].is_first_distinct())
    listed = match_hosts(hosts, host_keys).with_columns(pl.col("host").hash())
    visits = number_people(numbered.lazy(), people).collect()
    travel = visits.join(listed, on="host")
    if "app_id" in held:
        by_app = visits.join(_match_apps(visits["app_id"], host_keys), on="app_id")
        travel = pl.concat([travel, by_app.join(listed, on="host", how="anti")])
    absent = dict.fromkeys(amounts, pl.Float64)
    return {"web_all": with_absent(visits, **absent), "web_travel": with_absent(travel, **absent)}


def _match_apps(apps: pl.Series, host_keys: pl.DataFrame) -> pl.DataFrame:
    named = apps.unique().to_frame().with_columns(pattern=pl.col("app_id").str.to_lowercase())
    listed = host_keys.group_by(pl.col("pattern").str.to_lowercase()).agg(pl.min("category"))
    return named.join(listed, on="pattern").drop("pattern")
