"""A web log as the topics that features measure."""

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.tasks.propensity.measures import Topics, drop_repeats, number_people
from wayfolk.tasks.web.hosts import match_hosts


def sort_visits(web: pl.LazyFrame, people: pl.Series, host_keys: pl.DataFrame) -> Topics:
    """All visits, and those whose host or else whose app is on the list. A repeat counts once."""
    held = web.collect_schema()
    amounts = {"bytes": "bytes", "seconds": "duration_s"}
    kept = {ours: pl.col(name).clip(0) for ours, name in amounts.items() if name in held}
    rows = web.select("person_id", "time", "host", pl.col("^app_id$"), **kept).collect()
    numbered = rows.with_columns(pl.col("host").hash())
    hosts = rows["host"].filter(numbered["host"].is_first_distinct())
    listed = match_hosts(hosts, host_keys).with_columns(pl.col("host").hash())
    visits = drop_repeats(number_people(numbered.lazy(), people).collect())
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
