"""One row a person: their apps, their basic features, and the other columns of `people`."""

import polars as pl

from wayfolk.frames import fingerprint_rows
from wayfolk.models.apps.encoder import ACTIVITY, PROFILE
from wayfolk.sensitive import SUBJECTS, is_sensitive_in_format_1
from wayfolk.storage.stored import Parts, Stored
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.apps import catalogue
from wayfolk.tasks.apps.usage import DAY_S
from wayfolk.tasks.ingest.lists import USUAL_SEPARATORS, split_lists
from wayfolk.tasks.node import stored

HOURS = range(24)
NO_SESSIONS = pl.DataFrame(
    schema={"person_id": pl.String, "app_id": pl.String, "is_short": pl.Boolean}
    | dict.fromkeys(["start_s", "seconds", "day"], pl.Int64)
)


def list_apps(installs: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """The parallel lists `apps`, `launches` and `seconds`. An app that was used is installed.

    Sessions of unknown length count at the mean of the person's others with that app.
    """
    uses = sessions.group_by("person_id", "app_id").agg(
        launches=pl.len(),
        seconds=pl.col("seconds").sum() / pl.col("seconds").count().clip(1) * pl.len(),
    )
    owned = installs.unique().join(uses, ["person_id", "app_id"], "full", coalesce=True)
    owned = owned.with_columns(pl.col("launches", "seconds").fill_null(0).cast(pl.Float32))
    return owned.sort("app_id").group_by("person_id").agg("launches", "seconds", apps="app_id")


def split_by_hour(sessions: pl.DataFrame) -> pl.DataFrame:
    """A row for each hour of the clock that a session touches, with its `seconds` in that hour."""
    start, hour = pl.col("start_s"), pl.col("hour")
    end = start + pl.col("seconds").fill_null(0)
    hours = pl.int_ranges(start // 3600, pl.max_horizontal(start, end - 1) // 3600 + 1)
    pieces = sessions.select("person_id", "start_s", "seconds", hour=hours).explode("hour")
    return pieces.select(
        "person_id",
        hour=hour % 24,
        is_weekend=(hour // 24 + 3) % 7 >= 5,  # day 0 was a Thursday
        launches=(start // 3600 == hour).cast(pl.Int64),
        seconds=pl.min_horizontal(end, (hour + 1) * 3600) - pl.max_horizontal(start, hour * 3600),
    )


def measure_activity(sessions: pl.DataFrame, has_durations: bool) -> pl.DataFrame:
    """Launches and time in all, per day, by hour and at weekends; earliest and latest use."""
    measures = ["launches", "seconds"] if has_durations else ["launches"]
    clock = pl.col("start_s") % DAY_S
    days = sessions.group_by("person_id", "day").agg(first=clock.min(), last=clock.max())
    days = days.group_by("person_id").agg(
        pl.len().alias("days of use"),
        (pl.col("first").min() / 3600).alias("earliest use"),
        (pl.col("last").max() / 3600).alias("latest use"),
        (pl.col("first").sum() / pl.len() / 3600).alias("usual first use"),
        (pl.col("last").sum() / pl.len() / 3600).alias("usual last use"),
    )
    periods = {"in all": pl.lit(True), "at weekends": pl.col("is_weekend")}
    periods |= {"on weekdays": ~pl.col("is_weekend")}
    periods |= {f"at {hour:02}h": pl.col("hour") == hour for hour in HOURS}
    totals = (
        split_by_hour(sessions)
        .lazy()
        .group_by("person_id")
        .agg(
            (pl.col(measure) * within).sum().alias(f"{measure} {period}")
            for measure in measures
            for period, within in periods.items()
        )
    )
    rates = [
        (pl.col(f"{name} in all") / pl.col("days of use")).alias(f"{name} a day")
        for name in measures
    ]
    activity = days.join(totals.collect(), "person_id").with_columns(rates)
    return activity.select(
        "person_id", pl.exclude("person_id").cast(pl.Float32).name.prefix(ACTIVITY)
    )


@stored
def survey_apps(tables: Tables, allowed: list[str], model: Stored | None) -> Parts:
    """Decide how the apps are read, for all shards. A stored `model` keeps its separators."""
    samples = {name: catalogue.take_sample(name, tables[name].scan()) for name in tables.tables}
    catalog, names = catalogue.read_catalog(samples), catalogue.list_names(samples)
    kept, trained, alerts = catalogue.NO_NAMES, "", []
    is_format_1 = model is not None and not model.has("model/lists")
    if model:
        known = pl.Series("app_id", model.estimator("model/estimator").encoder_.apps_, pl.String)
        if is_format_1:
            names, kept, trained = known, known, USUAL_SEPARATORS
        else:
            names, trained = names.append(known).unique(), model.value("model/lists")["separators"]
    separators, apps = catalogue.read_apps(samples, names, trained)
    if not model:
        source = tables["apps"].source if "apps" in tables else None
        alerts = catalogue.refuse_unjudged(apps, catalog, allowed, source)
    elif count := len(find_sensitive_apps(kept, catalog, allowed)):
        alerts = [f"The model uses {count:,} apps that may tell of {SUBJECTS}. Train it again."]
    return {
        "catalog": catalog,
        "names": names.to_frame(),
        "is_format_1": is_format_1,
        "model/lists": {"separators": separators},
        "alerts": alerts,
    }


def find_sensitive_apps(app_ids: pl.Series, catalog: pl.DataFrame, allowed: list[str]) -> pl.Series:
    """The apps with a category that is sensitive or cannot be judged, or else with such a name."""
    judged = catalogue.judge_apps(app_ids, catalog, allowed)
    return judged.filter(pl.col("is_sensitive") | pl.col("is_unjudged"))["app_id"].unique()


@stored
def describe_people(
    inputs: tuple[Tables, Stored | None], filters: Stored, apps: Stored, allowed: list[str]
) -> Parts:
    """Everyone who is in any input of one shard, given its tables and its surveyed sessions."""
    shard, survey = inputs
    rules, sessions = filters.value("model/filters"), _read_sessions(survey, filters)
    installs = shard["installs"].read() if "installs" in shard else sessions.clear()
    separators, names = apps.value("model/lists")["separators"], apps.frame("names")["app_id"]
    installs = split_lists(installs.select("person_id", "app_id"), separators, names)
    people = _read_profiles(shard["people"])
    everyone = pl.concat(
        [rows.select("person_id") for rows in (people, installs, sessions)]
    ).unique()

    app_ids = pl.concat([installs["app_id"], sessions["app_id"]]).drop_nulls()
    if apps.value("is_format_1"):
        judged = catalogue.judge_apps(app_ids, apps.frame("catalog"), allowed)
        is_left_out = is_sensitive_in_format_1(pl.coalesce("category", "app_id"), allowed)
        is_new = ~pl.col("app_id").is_in(names.implode())
        sensitive = judged.filter(is_left_out, is_new)["app_id"].unique()
    else:
        sensitive = find_sensitive_apps(app_ids, apps.frame("catalog"), allowed)
    is_usable = ~pl.col("app_id").is_in(sensitive.implode())
    is_kept = ~pl.col("is_short") | (not rules.get("drops_short_days"))
    installs, sessions = installs.filter(is_usable), sessions.filter(is_usable & is_kept)
    frames = [list_apps(installs, sessions), people]
    frames.append(sessions.sort("start_s", "app_id").group_by("person_id").agg(sequence="app_id"))
    if rules["has_usage"]:
        frames.append(measure_activity(sessions, rules["has_durations"]))
    for frame in frames:
        everyone = everyone.join(frame, "person_id", "left")
    count = (
        pl.col("apps").list.len().fill_null(0).cast(pl.Float32).alias(f"{ACTIVITY}number of apps")
    )
    everyone = everyone.with_columns(count).sort("person_id")
    plain = everyone.select(
        pl.col("apps").list.join(","), pl.selectors.starts_with(ACTIVITY, PROFILE)
    )
    return {
        "features": everyone.with_columns(fingerprint_rows(plain)),
        "sensitive": sensitive.to_frame(),
    }


def has_apps() -> pl.Expr:
    return pl.col(f"{ACTIVITY}number of apps") > 0


def _read_sessions(survey: Stored | None, filters: Stored) -> pl.DataFrame:
    if survey is None or not filters.value("model/filters")["has_usage"]:
        return NO_SESSIONS
    return survey.frame("sessions").filter(~pl.col("day").is_in(filters.value("impossible_days")))


def _read_profiles(people: Table) -> pl.DataFrame:
    """The other columns. Of a person's several rows, each column's highest value is taken."""
    columns = [pl.col(name).max().alias(PROFILE + name) for name in sorted(people.others)]
    return people.scan().group_by("person_id").agg(columns).collect()
