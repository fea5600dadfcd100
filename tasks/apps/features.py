"""From sessions, through the paper's filters, to one row a person: apps, activity and profile."""

from datetime import date

import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import fingerprint_rows
from wayfolk.models.apps.encoder import ACTIVITY, PROFILE
from wayfolk.sensitive import SUBJECTS, is_sensitive_in_format_1
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.apps import catalogue
from wayfolk.tasks.apps.catalogue import USUAL_SEPARATORS, split_lists
from wayfolk.tasks.apps.model import APP_COUNT, AppsModel, Filters, Lists
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Notes, Result

HOURS = range(24)
NO_SESSIONS = pl.DataFrame(
    schema={"person_id": pl.String, "app_id": pl.String, "is_short": pl.Boolean}
    | dict.fromkeys(["start_s", "seconds", "launches", "day"], pl.Int64)
)
DAY_S = 86_400
SHORT_DAY_S = 1_800
LONGEST_OVERNIGHT_S = 4 * 3_600
ENOUGH_SESSIONS = 100  # to tell that a log has lost its lengths or its hours


class Sessions(Result):
    rows: pl.DataFrame
    days: pl.DataFrame  # each day's counts
    only_short_days: pl.DataFrame  # for each person, whether every day `is_short`


class SessionFilter(Result):
    filters: Filters
    impossible_days: list[int] = []


def extract_sessions(usage: pl.LazyFrame, as_of: date | None = None) -> pl.LazyFrame:
    """Distinct sessions: `start_s` on the local clock, `day`, `launches`, and `seconds` if known.

    An end that is a little after midnight but carries the start's date belongs to the next day.
    Any other session that ends before it starts, or lasts over a day, has no known length.
    """
    usage = usage.filter(pl.col("start").dt.date() <= as_of) if as_of else usage
    usage = pair_events(usage) if "kind" in usage.collect_schema() else usage
    columns, lengths = usage.collect_schema(), [pl.lit(None, pl.Int64)]
    if "end" in columns:
        gap = (pl.col("end") - pl.col("start")).dt.total_seconds()
        is_same_date = pl.col("end").dt.date() == pl.col("start").dt.date()
        is_overnight = is_same_date & (gap + DAY_S <= LONGEST_OVERNIGHT_S)
        lengths.insert(0, pl.when(is_overnight).then(gap + DAY_S).otherwise(gap))
    if "duration_s" in columns:
        lengths.insert(0, pl.col("duration_s").round().cast(pl.Int64, strict=False))
    seconds = pl.coalesce(lengths)
    launches = (
        pl.col("launches").round().clip(0).fill_null(1) if "launches" in columns else pl.lit(1)
    )
    # Rows that begin in one second are one session, unless they are totals or have only a day.
    adds_up = (pl.col("start_s") % DAY_S == 0) | ("launches" in columns)
    start_s = pl.col("start").dt.replace_time_zone(None).dt.epoch("s")
    return (
        usage.select("person_id", "app_id", start_s=start_s, given_s=seconds, launches=launches)
        .group_by("person_id", "app_id", "start_s")
        .agg(pl.sum("launches"), longest_s=pl.max("given_s"), total_s=pl.sum("given_s"))
        .select(
            "person_id",
            "app_id",
            "start_s",
            given_s=pl.when(adds_up & pl.col("longest_s").is_not_null())
            .then("total_s")
            .otherwise("longest_s"),
            launches=pl.when(adds_up).then("launches").otherwise(1).cast(pl.Int64),
        )
        .with_columns(
            seconds=pl.when(pl.col("given_s").is_between(0, DAY_S)).then("given_s"),
            day=pl.col("start_s") // DAY_S,
        )
    )


def pair_events(events: pl.LazyFrame) -> pl.LazyFrame:
    """The `start` events. Each has an `end` if its app's next event is a `stop`."""
    keys, is_start = pl.col("person_id", "app_id"), pl.col("kind") == "start"
    is_stopped = pl.all_horizontal(keys == keys.shift(-1)) & ~is_start.shift(-1)
    # Where one screen closes as the next opens, the stop comes first.
    ordered = events.sort("person_id", "app_id", "start", is_start)
    return ordered.with_columns(end=pl.when(is_stopped).then(pl.col("start").shift(-1))).filter(
        is_start
    )


def is_short_day() -> pl.Expr:
    """Whether a session's day has under half an hour of use. One of unknown length clears it."""
    return pl.col("seconds").fill_null(SHORT_DAY_S).sum().over("person_id", "day") < SHORT_DAY_S


def find_impossible_days(days: pl.DataFrame) -> list[int]:
    """The days that lie apart from the data's own span, given each `day` and its `rows`.

    Days fall into stretches with no gap of over 90 days. The main one is long and full. Another is
    kept if it has a tenth of the main one's rows and starts within three years of it.
    """
    if days.is_empty():
        return []
    stretch = (pl.col("day").diff() > 90).fill_null(False).cum_sum()
    grouped = days.sort("day").group_by(stretch.alias("stretch"), maintain_order=True)
    stretches = grouped.agg(
        "day", pl.col("rows").sum(), first=pl.col("day").min(), weight=pl.col("rows").sqrt().sum()
    )
    main = stretches.sort("weight", "first").row(-1, named=True)
    is_stray = (pl.col("rows") < main["rows"] / 10) | (
        (pl.col("first") - main["first"]).abs() > 3 * 365
    )
    return stretches.filter(is_stray)["day"].explode().to_list()


@cached_task(version=2)
def find_sessions(usage: Table, as_of: date | None) -> Sessions:
    """One shard's sessions, and the counts by which the filters are decided."""
    sessions = extract_sessions(usage.scan(), as_of).with_columns(is_short=is_short_day()).collect()
    is_untimed = pl.col("given_s").is_not_null() & pl.col("seconds").is_null()
    days = sessions.group_by("day").agg(
        rows=pl.len(),
        short=pl.col("is_short").sum(),
        timed=pl.col("seconds").count(),
        untimed=is_untimed.sum(),
        launches=pl.sum("launches"),
        clocks=pl.n_unique("start_s") - 1,
    )
    people = sessions.group_by("person_id").agg(pl.col("is_short").all())
    return Sessions(rows=sessions.drop("given_s"), days=days, only_short_days=people)


@cached_task(version=2)
def choose_filters(shards: list[Sessions], method: str, model: AppsModel | None) -> SessionFilter:
    """Decide which sessions are dropped. A stored `model` keeps the choices of its training."""
    if model and model.filters.has_usage and not shards:
        raise InputError("The model was trained on [inputs.usage], so scoring needs it too.")
    if not shards:
        return SessionFilter(filters=Filters())
    days = pl.concat(shard.days for shard in shards).group_by("day").sum()
    impossible = find_impossible_days(days)
    kept = days.filter(~pl.col("day").is_in(impossible)).sum().row(0, named=True)
    people = pl.concat(shard.only_short_days for shard in shards)["is_short"]
    is_sparse = 2 * kept["short"] > kept["rows"] or 2 * people.sum() > len(people)
    found = Filters(
        True,
        kept["timed"] > 0,
        drops_short_days=method == "paper" and not is_sparse,
        has_hours=kept["clocks"] > 0,
    )
    filters, is_enough = (
        model.filters if model else found,
        not model or kept["rows"] >= ENOUGH_SESSIONS,
    )
    if is_enough and kept["untimed"] > kept["timed"]:
        raise InputError(
            "usage: most sessions end before they start or last over a day.\nSay how they are "
            'written in the job file:  [inputs.usage]  units.duration_s = "ms"  or  '
            'time_format = "..."'
        )
    if is_enough and filters.has_hours and not found.has_hours:
        raise InputError(
            "usage: the model was trained on sessions with a time of day, and these have none.\n"
            'Name both columns in the job file:  [inputs.usage]  columns.start = ["...", "..."]'
        )
    if is_enough and filters.has_durations and not found.has_durations:
        raise InputError(
            "usage: the model was trained on sessions with lengths, and these have none.\n"
            'Name the column in the job file:  [inputs.usage]  columns.end = "..."'
        )
    counts = {
        "impossible_times": days["rows"].sum() - kept["rows"],
        "on_short_days": kept["short"],
        "short_days_dropped": filters.drops_short_days,
        "impossible_lengths": kept["untimed"],
        "launches": kept["launches"],
    }
    why = "dropping them would remove most of the data" if method == "paper" else "`auto` uses them"
    fate = "were dropped" if filters.drops_short_days else f"were kept: {why}"
    sentences = {
        "impossible_times": "sessions lie far outside the span of the rest, and were dropped.",
        "on_short_days": f"sessions fall on days with under half an hour of use. They {fate}.",
        "impossible_lengths": "sessions end before they start or last over a day. "
        "They count as launches of unknown length.",
    }
    findings = [f"{counts[name]:,} {text}" for name, text in sentences.items() if counts[name]]
    notes = Notes(findings=findings, quality={"sessions": counts})
    return SessionFilter(filters=filters, impossible_days=impossible, notes=notes)


class AppIndex(Result):
    catalog: pl.DataFrame
    names: pl.DataFrame  # each `app_id` that stays whole within a list
    lists: Lists
    is_format_1: bool


class People(Result):
    rows: pl.LazyFrame  # as `AppEncoder` takes them, with `person_id` and `_fingerprint`
    sensitive: pl.DataFrame  # the apps that were left out


def scan_people(shards: list[People]) -> pl.LazyFrame:
    """Everyone's features."""
    return pl.concat(shard.rows for shard in shards).drop("_fingerprint")


def list_apps(installs: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """The parallel lists `apps`, `launches` and `seconds`. An app that was used is installed.

    Sessions of unknown length count at the mean of the person's others with that app.
    """
    uses = sessions.group_by("person_id", "app_id").agg(
        pl.sum("launches"),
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
    pieces = sessions.select("person_id", "start_s", "seconds", "launches", hour=hours).explode(
        "hour"
    )
    return pieces.select(
        "person_id",
        hour=hour % 24,
        is_weekend=(hour // 24 + 3) % 7 >= 5,  # day 0 was a Thursday
        launches=pl.when(start // 3600 == hour).then("launches").otherwise(0),
        seconds=pl.min_horizontal(end, (hour + 1) * 3600) - pl.max_horizontal(start, hour * 3600),
    )


def measure_activity(sessions: pl.DataFrame, filters: Filters) -> pl.DataFrame:
    """Launches and time in all, per day, by hour and at weekends; earliest and latest use."""
    measures = ["launches", "seconds"] if filters.has_durations else ["launches"]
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
    if filters.has_hours:
        periods |= {f"at {hour:02}h": pl.col("hour") == hour for hour in HOURS}
    else:
        days = days.select("person_id", "days of use")
    totals = (
        split_by_hour(sessions)
        .lazy()
        .group_by("person_id")
        .agg(
            pl.when(within).then(measure).sum().alias(f"{measure} {period}")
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


@cached_task(version=1)
def index_apps(tables: Tables, allowed: list[str], model: AppsModel | None) -> AppIndex:
    """Decide how the apps are read, for all shards. A stored `model` keeps its separators."""
    samples = {name: catalogue.take_sample(name, tables[name].scan()) for name in tables.tables}
    catalog, names = catalogue.read_catalog(samples), catalogue.list_names(samples)
    kept, trained, alerts = catalogue.NO_NAMES, "", []
    if model:
        known = pl.Series("app_id", model.estimator.encoder_.apps_, pl.String)
        if model.lists:
            names, trained = names.append(known).unique(), model.lists.separators
        else:
            names, kept, trained = known, known, USUAL_SEPARATORS
    separators, apps = catalogue.read_apps(samples, names, trained)
    if not model:
        source = tables["apps"].source if "apps" in tables else None
        alerts = catalogue.refuse_unjudged(apps, catalog, allowed, source)
    elif count := len(find_sensitive_apps(kept, catalog, allowed)):
        alerts = [f"The model uses {count:,} apps that may tell of {SUBJECTS}. Train it again."]
    return AppIndex(
        catalog=catalog,
        names=names.to_frame(),
        lists=Lists(separators),
        is_format_1=bool(model and not model.lists),
        notes=Notes(alerts=alerts),
    )


def find_sensitive_apps(app_ids: pl.Series, catalog: pl.DataFrame, allowed: list[str]) -> pl.Series:
    """The apps with a category that is sensitive or cannot be judged, or else with such a name."""
    judged = catalogue.judge_apps(app_ids, catalog, allowed)
    return judged.filter(pl.col("is_sensitive") | pl.col("is_unjudged"))["app_id"].unique()


@cached_task(version=2)
def describe_people(
    inputs: tuple[Tables, Sessions | None], rules: SessionFilter, apps: AppIndex, allowed: list[str]
) -> People:
    """Everyone who is in any input of one shard, given its tables and its sessions."""
    (shard, found), filters, names = inputs, rules.filters, apps.names["app_id"]
    sessions = found.rows if found and filters.has_usage else NO_SESSIONS
    sessions = sessions.filter(~pl.col("day").is_in(rules.impossible_days))
    installs = shard["installs"].read() if "installs" in shard else sessions.clear()
    installs = split_lists(installs.select("person_id", "app_id"), apps.lists.separators, names)
    # Of a person's several rows, each column's highest value is taken.
    profile = [pl.col(name).max().alias(PROFILE + name) for name in sorted(shard["people"].others)]
    people = shard["people"].scan().group_by("person_id").agg(profile).collect()
    everyone = pl.concat(rows.select("person_id") for rows in (people, installs, sessions)).unique()

    app_ids = pl.concat([installs["app_id"], sessions["app_id"]]).drop_nulls()
    if apps.is_format_1:
        judged = catalogue.judge_apps(app_ids, apps.catalog, allowed)
        is_left_out = is_sensitive_in_format_1(pl.coalesce("category", "app_id"), allowed)
        is_new = ~pl.col("app_id").is_in(names.implode())
        sensitive = judged.filter(is_left_out, is_new)["app_id"].unique()
    else:
        sensitive = find_sensitive_apps(app_ids, apps.catalog, allowed)
    is_usable = ~pl.col("app_id").is_in(sensitive.implode())
    is_kept = ~pl.col("is_short") if filters.drops_short_days else True
    installs, sessions = installs.filter(is_usable), sessions.filter(is_usable, is_kept)
    frames = [list_apps(installs, sessions), people]
    frames.append(sessions.sort("start_s", "app_id").group_by("person_id").agg(sequence="app_id"))
    if filters.has_usage:
        frames.append(measure_activity(sessions, filters))
    for frame in frames:
        everyone = everyone.join(frame, "person_id", "left")
    count = pl.col("apps").list.len().fill_null(0).cast(pl.Float32).alias(APP_COUNT)
    everyone = everyone.with_columns(count).sort("person_id")
    plain = pl.col("apps").list.join(","), pl.selectors.starts_with(ACTIVITY, PROFILE)
    rows = everyone.with_columns(fingerprint_rows(everyone.select(plain)))
    return People(rows=rows.lazy(), sensitive=sensitive.to_frame())
