"""App sessions, and the paper's filters of impossible times and short days."""

from datetime import date

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.stored import Parts, Stored, add_counts, scan_all
from wayfolk.storage.tables import Table
from wayfolk.tasks.node import stored

DAY_S = 86_400
SHORT_DAY_S = 1_800
LONGEST_OVERNIGHT_S = 4 * 3_600


def extract_sessions(usage: pl.LazyFrame, as_of: date | None = None) -> pl.LazyFrame:
    """Distinct sessions: `start_s` on the local clock, `day`, and `seconds`, null if unknown.

    An end that is a little after midnight but carries the start's date belongs to the next day.
    Any other session that ends before it starts, or lasts over a day, has no known length.
    """
    columns, lengths = usage.collect_schema(), [pl.lit(None, pl.Int64)]
    if "end" in columns:
        gap = (pl.col("end") - pl.col("start")).dt.total_seconds()
        is_same_date = pl.col("end").dt.date() == pl.col("start").dt.date()
        is_overnight = is_same_date & (gap + DAY_S <= LONGEST_OVERNIGHT_S)
        lengths.insert(0, gap + DAY_S * is_overnight.cast(pl.Int64))
    if "duration_s" in columns:
        lengths.insert(0, pl.col("duration_s").round().cast(pl.Int64, strict=False))
    seconds = pl.coalesce(lengths)
    sessions = usage.filter(pl.col("start").dt.date() <= as_of) if as_of else usage
    start_s = pl.col("start").dt.replace_time_zone(None).dt.epoch("s")
    return (
        sessions.select("person_id", "app_id", start_s=start_s, given_s=seconds)
        .group_by("person_id", "app_id", "start_s")
        .agg(pl.col("given_s").max())
        .with_columns(
            seconds=pl.when(pl.col("given_s").is_between(0, DAY_S)).then("given_s"),
            day=pl.col("start_s") // DAY_S,
        )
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


@stored
def survey_sessions(usage: Table, as_of: date | None) -> Parts:
    """One shard's sessions, and the counts by which the filters are decided."""
    sessions = extract_sessions(usage.scan(), as_of).with_columns(is_short=is_short_day()).collect()
    is_untimed = pl.col("given_s").is_not_null() & pl.col("seconds").is_null()
    days = sessions.group_by("day").agg(
        rows=pl.len(),
        short=pl.col("is_short").sum(),
        timed=pl.col("seconds").count(),
        untimed=is_untimed.sum(),
    )
    people = sessions.group_by("person_id").agg(pl.col("is_short").all())["is_short"]
    counts = {"people": len(people), "only_short_days": people.sum()}
    return {"sessions": sessions.drop("given_s"), "days": days, "counts": counts}


@stored
def choose_filters(surveys: list[Stored], method: str, model: Stored | None) -> Parts:
    """Decide which sessions are dropped. A stored `model` keeps the choices of its training."""
    trained = model.value("model/filters") if model else None
    if trained and trained["has_usage"] and not surveys:
        raise InputError("The model was trained on [inputs.usage], so scoring needs it too.")
    if not surveys:
        return {"model/filters": {"has_usage": False, "has_durations": False}}
    days = scan_all(surveys, "days").collect().group_by("day").sum()
    impossible = find_impossible_days(days)
    kept = days.filter(~pl.col("day").is_in(impossible)).sum().row(0, named=True)
    people = add_counts(surveys)
    is_sparse = 2 * kept["short"] > kept["rows"] or 2 * people["only_short_days"] > people["people"]
    filters = {"has_usage": True, "has_durations": kept["timed"] > 0}
    filters["drops_short_days"] = method == "paper" and not is_sparse
    if trained and trained["has_durations"] and not filters["has_durations"]:
        raise InputError(
            "usage: the model was trained on sessions with lengths, and these have none.\n"
            'Name the column in the job file:  [inputs.usage]  columns.end = "..."'
        )
    filters = trained or filters
    counts = {
        "impossible_times": days["rows"].sum() - kept["rows"],
        "on_short_days": kept["short"],
        "short_days_dropped": filters.get("drops_short_days", False),
        "impossible_lengths": kept["untimed"],
    }
    parts = {"impossible_days": impossible, "quality": {"sessions": counts}}
    return parts | {"findings": _describe(counts, method), "model/filters": filters}


def _describe(counts: dict[str, int], method: str) -> list[str]:
    why = "dropping them would remove most of the data" if method == "paper" else "`auto` uses them"
    fate = "were dropped" if counts["short_days_dropped"] else f"were kept: {why}"
    sentences = {
        "impossible_times": "sessions lie far outside the span of the rest, and were dropped.",
        "on_short_days": f"sessions fall on days with under half an hour of use. They {fate}.",
        "impossible_lengths": "sessions end before they start or last over a day. "
        "They count as launches of unknown length.",
    }
    return [f"{counts[name]:,} {text}" for name, text in sentences.items() if counts[name]]
