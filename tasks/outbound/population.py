"""Who has a row at each cut-off, with their label and their columns of `people` as they stood.

A row has `person_id`, `_cutoff`, `_label`, `_time`, `_age`, and a `_note` if it gets no score.
"""

from datetime import date, timedelta

import polars as pl
import polars_hash

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import is_log
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.features.activity import find_local_days
from wayfolk.tasks.features.measures import Window
from wayfolk.tasks.features.snapshots import take_snapshots
from wayfolk.tasks.outbound.labels import Question, label_cutoffs, read_outcomes
from wayfolk.tasks.outbound.planning import Plan
from wayfolk.tasks.outbound.records import scan_window
from wayfolk.tasks.people import age_on

NO_RECORD, NOT_LISTED = "no record yet", "not in `people`"
_NO_TIME, _NO_TEXT = pl.lit(None, pl.Datetime("ms")), pl.lit(None, pl.String)
_CUTOFF = pl.col("_cutoff")


def list_over_time(shard: Tables, plan: Plan, question: Question) -> pl.DataFrame:
    """Those whom the question applies to at each labelled cut-off, and everyone at the last."""
    periods, known = plan.periods, _list_known(shard, plan)
    rows = known.with_columns(_cutoff=pl.lit(periods.scored, pl.Date))
    if question.kind == "given":
        rows = _join_given_labels(rows, shard.get("labels"), plan)
    elif periods.labelled:
        cutoffs = pl.DataFrame({"_cutoff": periods.labelled, "share": periods.shares})
        key = pl.concat_str("person_id", "_cutoff")
        draw = polars_hash.col("key").nchash.wyhash() % 1_000_000 / 1_000_000
        drawn = (
            known.join(cutoffs, how="cross").with_columns(key=key).filter(draw < pl.col("share"))
        )
        rows = pl.concat([drawn.select(rows.columns), rows]).unique()
    rows = rows.with_columns(_note=pl.when(pl.col("_first") >= _CUTOFF).then(pl.lit(NO_RECORD)))
    if "people" in shard:
        rows = _join_people(rows, shard["people"], plan)
    if question.kind != "given":
        labels = _label(rows, shard, question)
        rows = rows.with_columns(
            _label=labels["label"], _note=pl.coalesce("_note", labels["left_out"])
        )
    is_labelled = _CUTOFF.is_in(periods.labelled) & pl.col("_note").is_null()
    is_labelled &= pl.col("_label").is_not_null()
    # Someone whose first record lies ahead is not known, unless an undated input lists them.
    is_known = pl.col("_is_undated") | (pl.col("_first") < _CUTOFF)
    rows = rows.filter(is_labelled | ((periods.scored == _CUTOFF) & is_known))
    return rows.drop("_first", "_is_undated").with_columns(
        _label=pl.when(is_labelled).then(pl.col("_label").cast(pl.String)),
        _time=pl.when(is_labelled).then(_CUTOFF.cast(pl.Datetime("ms"))),
    )


def list_at_cutoff(
    shard: Tables, plan: Plan, cutoff: date | None, day: date | None
) -> pl.DataFrame:
    """The rows for undated labels, or for the paper's method. `day` stands in for no cut-off."""
    if "people" in shard:
        rows = _read_people(shard, plan, cutoff, day)
    else:
        assert cutoff is not None
        is_whole = plan.history.logs and not plan.question
        window = Window(cutoff, (cutoff - date.min).days if is_whole else plan.periods.days)
        seen = [
            scan_window(shard, name, window).select("person_id").unique()
            for name in filter(is_log, shard.tables)
        ]
        rows = pl.concat(seen).unique().with_columns(_time=_NO_TIME).collect()
    if "labels" in shard and not plan.question:
        labels = shard["labels"].scan().select("person_id", _label="label").unique().collect()
        rows = rows.drop("_label", strict=False).join(
            labels, on="person_id", how="full" if plan.has_records else "left", coalesce=True
        )
    rows = rows.with_columns(_cutoff=pl.lit(cutoff, pl.Date), _note=_NO_TEXT)
    if plan.question and cutoff in plan.periods.labelled:
        outcomes = _label(rows, shard, plan.question)["label"].cast(pl.String)
        return rows.with_columns(_label=outcomes, _time=_CUTOFF.cast(pl.Datetime("ms")))
    if plan.question:
        return rows.with_columns(_label=_NO_TEXT, _time=_NO_TIME)
    return rows if "_label" in rows else rows.with_columns(_label=_NO_TEXT)


def _label(rows: pl.DataFrame, shard: Tables, question: Question) -> pl.DataFrame:
    if question.source not in shard:  # a model that needs no past outcomes reads none
        return pl.DataFrame({"label": pl.repeat(None, len(rows), dtype=pl.Boolean, eager=True)})
    queries = rows.select("person_id", cutoff="_cutoff")
    return label_cutoffs(read_outcomes(shard, question), queries, question)


def _list_known(shard: Tables, plan: Plan) -> pl.DataFrame:
    """Everyone in the inputs, with the `_first` day of their records, or else `date.max`.

    `_is_undated` says whether an input without dates lists them.
    """
    firsts = []
    for name in plan.inputs:
        if "person_id" not in (columns := shard[name].columns) or not shard[name].files:
            continue  # a reference list, or another job's scores
        first = pl.min("time").dt.date() if "time" in columns else pl.lit(date.max)
        firsts.append(shard[name].scan().group_by("person_id").agg(_first=first))
    first = pl.col("_first").fill_null(date.max)
    known = pl.concat(firsts).group_by("person_id")
    return known.agg(first.min(), _is_undated=first.max() == date.max).collect()


def _join_given_labels(scored: pl.DataFrame, labels: Table | None, plan: Plan) -> pl.DataFrame:
    """A row for each label, which counts even if nothing was known of its person by then."""
    if labels is None or not plan.periods.labelled:
        return scored.with_columns(_label=_NO_TEXT)
    given = labels.read().drop_nulls("label")
    given = given.select("person_id", _cutoff=find_local_days(given["time"]), _label="label")
    rows = scored.join(given.unique(), ["person_id", "_cutoff"], "full", coalesce=True)
    return rows.with_columns(
        _first=pl.when(pl.col("_label").is_null()).then("_first").otherwise(date.min)
    )


def _join_people(rows: pl.DataFrame, people: Table, plan: Plan) -> pl.DataFrame:
    """Add the columns of `people`. If it holds snapshots, only those in the last one count."""
    held = people.read().with_columns(_is_listed=True)
    last = take_snapshots(held, rows.select("person_id", cutoff="_cutoff"))[0]
    last = last.with_columns(rows["_cutoff", "_note"])
    is_known = pl.col("_is_listed").fill_null(False) & (not plan.needs_record)
    note = pl.when(~is_known).then("_note")
    if snapshots := plan.periods.snapshots:
        days = pl.Series([date.min, *snapshots])
        latest = days.gather(days.search_sorted(last["_cutoff"], "left") - 1)
        note = pl.when(~(pl.col("time") >= latest).fill_null(False)).then(pl.lit(NOT_LISTED))
    columns = last.select(**_choose_columns(people, plan, _CUTOFF), _note=note)
    return rows.with_columns(columns)


def _choose_columns(people: Table, plan: Plan, cutoff: pl.Expr) -> dict[str, pl.Expr]:
    """The features of `people`, and `_age`. A date becomes the days from it to the cut-off."""
    age = age_on(people.columns, cutoff - pl.duration(days=1))
    columns = {name: age if name == "age" else pl.col(name) for name in plan.columns}
    dates = [name for name in people.list_others("date") if name in columns]
    since = {name: (cutoff - pl.col(name)).dt.total_days().cast(pl.Float64) for name in dates}
    return columns | since | {"_age": age}


def _read_people(shard: Tables, plan: Plan, cutoff: date | None, day: date | None) -> pl.DataFrame:
    people = shard["people"]
    held, rows = people.columns, people.scan()
    time = pl.col("time").dt.replace_time_zone(None) if "time" in held else _NO_TIME
    label = {"_label": pl.col("label")} if "label" in held else {}
    columns = _choose_columns(people, plan, pl.lit(cutoff or (day and day + timedelta(1)), pl.Date))
    rows = rows.select("person_id", **columns, _time=time, **label)
    if "time" in held and cutoff:
        is_known = pl.col("_time").dt.date() < cutoff
        if (
            people.shard[0] == 0
            and not rows.select(is_known.any() | (pl.len() == 0)).collect().item()
        ):
            raise InputError(
                f"{people.source}: no row has a `time` before {cutoff}. Add an earlier export, "
                "or choose a later date."
            )
        rows = rows.filter(is_known | (pl.col("_time").is_null() & (not plan.question)))
    if "time" in held and (plan.question or plan.has_records):
        latest = pl.col("_time").eq_missing(pl.col("_time").max().over("person_id"))
        rows = rows.filter(latest).with_columns(_time=_NO_TIME)
    return rows.collect()
