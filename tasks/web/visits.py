"""A web log as the topics that features measure."""

import polars as pl

from wayfolk.tasks.propensity.measures import Topics, column_or, number_people
from wayfolk.tasks.web.hosts import match_hosts


def sort_visits(web: pl.LazyFrame, people: pl.Series, host_keys: pl.DataFrame) -> Topics:
    """All visits, and those whose host or else whose app is on the list. A repeat counts once."""
    visits = (
        number_people(web, people)
        .select(
            "person",
            "time",
            "day",
            "host",
            column_or(web, "app_id", pl.String),
            column_or(web, "bytes", pl.Float64).clip(0),
            seconds=column_or(web, "duration_s", pl.Float64).clip(0),
        )
        .collect()
    )
    visits = visits.filter(visits.hash_rows().is_first_distinct())
    travel = visits.join(match_hosts(visits["host"], host_keys), on="host")
    if visits["app_id"].count():
        apps = visits.select(pl.col("app_id").unique()).with_columns(
            pattern=pl.col("app_id").str.to_lowercase()
        )
        listed = host_keys.group_by(pl.col("pattern").str.to_lowercase()).agg(pl.min("category"))
        by_app = visits.join(apps.join(listed, on="pattern").drop("pattern"), on="app_id")
        travel = pl.concat(
            [travel, by_app.join(travel.select("host").unique(), on="host", how="anti")]
        )
    return {"web_all": visits.select("person", "day", "bytes"), "web_travel": travel}
