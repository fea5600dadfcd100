"""Which features a log gets, from what its columns hold and with no look at any label."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import chain, zip_longest
from typing import Literal

import polars as pl
from pydantic import BaseModel

from wayfolk.sensitive import MIN_GROUP, is_sensitive, split_words
from wayfolk.tasks.features.activity import find_local_days, number_values

Role = Literal["amount", "product", "category", "id", "date"]
MAX_FEATURES = 130
FEW_VALUES = 40  # in a column with more, a value needs MIN_SHARE of the records
MIN_SHARE = 0.01
YEAR_DAYS = 364  # whole weeks
_ID = r"\b(id|no|nr|number|code|upc|ean|sku|key|zip|ref|order|session|invoice|basket)$|[号码]$"
_QUANTITY = r"\b(quantity|qty|units)\b|数量"
_PRICE = r"^(?!.*\btotal\b).*\bprice\b|单价"
_VALUE = r"\b(amount|value|sales|revenue|spend|total|paid|cost|price|bytes|duration)\b|金额"
# Each measure's words, and the topic that it shares with those that would give the same reason.
MEASURES = {
    "recency": ("days since the last {record}", "recency"),
    "third_last": ("days since the third last active day", "recency"),
    "tenure": ("days since the first record", "tenure"),
    "arrival": ("days from the start of the history to the first record", "tenure"),
    "days": ("active days in the last {days} days", "frequency"),
    "earlier_days": ("active days in the {scale} days from {days} days ago", "frequency"),
    "fading_days": ("days with a {record}, halved every {days} days back", "frequency"),
    "rate": ("share of days that were active since the first record", "frequency"),
    "cover": ("share of past days with a record in the next {days} days", "frequency"),
    "recent_cover": ("share of recent days with a record in the next {days} days", "frequency"),
    "trend": ("active days of late (half-life {days} days) against those before", "trend"),
    "records": ("records in the last {days} days", "records"),
    "fading_records": ("records, halved every {days} days back", "records"),
    "daily_records": ("records on an average active day", "records"),
    "last_records": ("records on the last active day", "records"),
    "last_gap": ("days between the last two active days", "gaps"),
    "mean_gap": ("mean days between active days", "gaps"),
    "longest_gap": ("most days between two active days", "gaps"),
    "gap_spread": ("unevenness of the gaps between active days", "gaps"),
    "overdue": ("days since the last record against the mean gap", "gaps"),
    "hazard": ("share of gaps as long as the present one that ended within {days} days", "gaps"),
    "sum": ("sum of {column} in the last {days} days", ""),
    "fading_sum": ("sum of {column}, halved every {days} days back", ""),
    "mean": ("mean {column} of a record", ""),
    "daily_mean": ("sum of {column} on an average active day", ""),
    "last": ("sum of {column} on the last active day", ""),
    "negative": ("share of active days with a negative {column}", ""),
    "distinct": ("distinct values of {column} in the last {days} days", ""),
    "variety": ("distinct values of {column} for each record in the last {days} days", ""),
    "share": ("share of records with {column} {value} in the last {days} days", ""),
    "until": ("days until the latest {column} of the last active day", ""),
}


class Feature(BaseModel, frozen=True):
    """One measure of a log's or a table's rows, of a column, or of the rows with one `value`."""

    name: str
    description: str
    group: str  # features of one group give the same reason
    measure: str
    column: str | None = None
    value: str | None = None
    days: int = 0  # the window, half-life or horizon
    baseline: Literal["recency", "frequency", "value"] | None = None


class LogPlan(BaseModel):
    """All that it takes to build a log's features again. A model keeps it."""

    name: str
    start: date | None  # of the records
    scale_days: int  # windows and half-lives are multiples of it
    lookback_days: int | None
    roles: dict[str, Role]
    factors: list[str]  # the quantity and the price, if a column is their product
    features: list[Feature]

    @property
    def columns(self) -> list[str]:
        """What the features read besides `person_id` and `time`."""
        read = [column for column, role in self.roles.items() if role != "product"]
        return list(dict.fromkeys(read + self.factors))


class ColumnProfile(BaseModel):
    kind: Literal["number", "text", "date"]
    filled: int
    low: float = 0
    high: float = 0
    is_whole: bool = True
    records: dict[str, int] = {}  # with each value that is not hashed
    people: dict[str, int] = {}


class LogProfile(BaseModel):
    records: int
    first: date | None
    last: date | None
    columns: dict[str, ColumnProfile]


def profile_log(frame: pl.DataFrame, before: date) -> LogProfile:
    """What one shard's records before a day hold. The shards' profiles add up."""
    day = pl.col("time")
    rows = frame.with_columns(find_local_days(frame["time"])).filter(day < before)
    rows = rows.with_columns(person_id=number_values(rows["person_id"]))
    first, last = rows.select(first=day.min(), last=day.max()).row(0)
    columns = rows.drop("person_id", "time").iter_columns()
    profiles = {column.name: _profile_column(column, rows["person_id"]) for column in columns}
    return LogProfile(records=len(rows), first=first, last=last, columns=profiles)


def _profile_column(values: pl.Series, people: pl.Series) -> ColumnProfile:
    filled, value = values.count(), pl.col("value")
    rows = pl.LazyFrame({"value": values, "person_id": people})
    if values.dtype in (pl.Date, pl.Datetime):
        return ColumnProfile(kind="date", filled=filled)
    if values.dtype == pl.String:
        named = rows.filter(~value.str.starts_with("#")).group_by("value")
        counts = named.agg(pl.len(), pl.n_unique("person_id")).collect()
        records, persons = (dict(counts.select("value", n).rows()) for n in ("len", "person_id"))
        return ColumnProfile(kind="text", filled=filled, records=records, people=persons)
    numbers = rows.select(value.cast(pl.Float64)).filter(value.is_finite())
    found = numbers.select(
        filled=pl.len(),
        low=value.min().fill_null(0),
        high=value.max().fill_null(0),
        is_whole=(value == value.floor()).all(),
    )
    return ColumnProfile(kind="number", **found.collect().row(0, named=True))


def _add_profiles(profiles: Sequence[LogProfile]) -> dict[str, ColumnProfile]:
    """The columns that hold more than one value, the fullest first."""
    added = {}
    for name in {name for profile in profiles for name in profile.columns}:
        parts = [one.columns[name] for one in profiles if name in one.columns]
        if parts := [part for part in parts if part.filled]:
            added[name] = ColumnProfile(
                kind=parts[0].kind,
                filled=sum(part.filled for part in parts),
                low=min(part.low for part in parts),
                high=max(part.high for part in parts),
                is_whole=all(part.is_whole for part in parts),
                records=sum((Counter(part.records) for part in parts), Counter()),
                people=sum((Counter(part.people) for part in parts), Counter()),
            )
    records = sum(profile.records for profile in profiles)

    def varies(column: ColumnProfile) -> bool:
        is_one_number = column.kind == "number" and column.low == column.high
        return column.filled < records or not (is_one_number or records in column.records.values())

    fullest = sorted(added, key=lambda name: (-added[name].filled, name))
    return {name: added[name] for name in fullest if varies(added[name])}


def _drop_sensitive(names: Iterable[str], allowed: Sequence[str]) -> list[str]:
    listed = pl.DataFrame({"name": list(names)}, schema={"name": pl.String})
    return listed.filter(~is_sensitive(pl.col("name"), allowed))["name"].to_list()


def _find_named(pattern: str, names: Iterable[str]) -> list[str]:
    listed = pl.Series(list(names), dtype=pl.String)
    words = pl.select(split_words(pl.lit(listed))).to_series()
    return [name for name, word in zip(listed, words, strict=True) if re.search(pattern, word)]


def _find_role(name: str, column: ColumnProfile) -> Role:
    if column.kind != "number":
        return "date" if column.kind == "date" else "category"
    # Serial numbers are long and close together, as amounts seldom are.
    is_serial = column.low >= max(1e5, column.high / 10) and not _find_named(_VALUE, [name])
    return "id" if column.is_whole and (is_serial or _find_named(_ID, [name])) else "amount"


def _list_values(column: ColumnProfile, allowed: Sequence[str]) -> list[str]:
    """The values that may have features of their own, first those that most people have."""
    shared = [value for value, people in column.people.items() if people >= MIN_GROUP]
    if len(shared) > FEW_VALUES:
        shared = [value for value in shared if column.records[value] >= MIN_SHARE * column.filled]
    return sorted(_drop_sensitive(shared, allowed), key=lambda v: (-column.people[v], v))


def _take_turns(*lists: list) -> list:
    return [item for item in chain(*zip_longest(*lists)) if item is not None]


def plan_log(
    name: str,
    profiles: Sequence[LogProfile],
    horizon_days: int = 30,
    lookback_days: int | None = None,
    max_features: int = MAX_FEATURES,
    allowed: Sequence[str] = (),
) -> LogPlan:
    """Choose a log's features. `allowed` names the sensitive columns and values that may be used.

    Every log gets those of its rhythm, and its main amount. The other columns and the values take
    turns at what is left of `max_features`.
    """
    columns = _add_profiles(profiles)
    roles = {one: _find_role(one, columns[one]) for one in _drop_sensitive(columns, allowed)}
    amounts = [column for column, role in roles.items() if role == "amount"]
    factors = _find_named(_QUANTITY, amounts)[:1] + _find_named(_PRICE, amounts)[:1]
    if len(set(factors)) == 2:
        main = [" × ".join(factors)]
        roles[main[0]] = "product"
    else:
        main, factors = (_find_named(_VALUE, amounts) or amounts)[:1], []
    days = [day for profile in profiles for day in (profile.first, profile.last) if day]
    scale = min(max(horizon_days, 7), 60)
    menu = _Menu(name, scale, lookback_days)
    features = menu.of_rhythm(horizon_days, (max(days) - min(days)).days if days else 0)
    for column in main:
        has_returns = any(columns[one].low < 0 < columns[one].high for one in factors or main)
        features += menu.of_main_amount(column, has_returns)
    by_column = [menu.of_column(one, role) for one, role in roles.items() if one not in main]
    by_value = [
        [menu.of_value(column, value) for value in _list_values(columns[column], allowed)]
        for column, role in roles.items()
        if role == "category"
    ]
    for more in _take_turns(by_column, _take_turns(*by_value)):
        if len(features) + len(more) <= max_features:
            features += more
    used = {feature.column for feature in features}
    return LogPlan(
        name=name,
        start=min(days, default=None),
        scale_days=scale,
        lookback_days=lookback_days,
        roles={column: role for column, role in roles.items() if column in used},
        factors=factors,
        features=features,
    )


def _mark_last(features: list[Feature], baseline: str) -> list[Feature]:
    return [*features[:-1], features[-1].model_copy(update={"baseline": baseline})]


class _Menu:
    """The features on offer for a log. No count runs over all history, or it would keep growing."""

    def __init__(self, log: str, scale_days: int, lookback_days: int | None) -> None:
        self.log, self.scale, self.lookback = log, scale_days, lookback_days

    def of_rhythm(self, horizon_days: int, history_days: int) -> list[Feature]:
        earlier = [2 * self.scale, 3 * self.scale]
        if history_days >= YEAR_DAYS + 2 * self.scale:
            earlier.append(YEAR_DAYS)
        plain = ["third_last", "tenure", "arrival", "rate", "daily_records", "last_records"]
        gaps = ["last_gap", "mean_gap", "longest_gap", "gap_spread", "overdue"]
        return [
            *_mark_last([self._make("recency")], "recency"),
            *_mark_last(self._windows("days", [0.25, 1, 3, 12]), "frequency"),
            *self._windows("records", [1]),
            *self._half_lives("fading_days", [0.25, 1, 4]),
            *self._half_lives("fading_records", [1, 4]),
            *self._half_lives("trend", [0.5]),
            *(self._make("earlier_days", ago) for ago in earlier if ago <= (self.lookback or ago)),
            *(self._make(one, horizon_days) for one in ("cover", "recent_cover", "hazard")),
            *(self._make(measure) for measure in plain + gaps),
        ]

    def of_main_amount(self, column: str, has_returns: bool) -> list[Feature]:
        plain = ["mean", "daily_mean", "last", *(["negative"] if has_returns else [])]
        return [
            *_mark_last(self._windows("sum", [1, 3, 12], column), "value"),
            *self._half_lives("fading_sum", [1, 4], column),
            *(self._make(measure, column=column) for measure in plain),
        ]

    def of_column(self, column: str, role: Role) -> list[Feature]:
        if role == "date":
            return [self._make("until", column=column)]
        if role == "amount":
            plain = [self._make(measure, column=column) for measure in ("mean", "last")]
            return self._half_lives("fading_sum", [1, 4], column) + plain
        return self._windows("distinct", [1, 6], column) + self._windows("variety", [12], column)

    def of_value(self, column: str, value: str) -> list[Feature]:
        return [
            self._make("recency", 0, column, value),
            self._make("fading_days", self.scale, column, value),
            *self._windows("share", [12], column, value),
        ]

    def _windows(self, measure: str, scales: list[float], *source: str) -> list[Feature]:
        lengths = [int(self.scale * scale) for scale in scales]
        seen = sorted({min(days, self.lookback or days) for days in lengths})
        return [self._make(measure, days, *source) for days in seen]

    def _half_lives(self, measure: str, scales: list[float], *source: str) -> list[Feature]:
        return [self._make(measure, int(self.scale * scale), *source) for scale in scales]

    def _make(
        self, measure: str, days: int = 0, column: str | None = None, value: str | None = None
    ) -> Feature:
        words, topic = MEASURES[measure]
        record = "record" if value is None else f"record with {column} {value}"
        said = words.format(record=record, column=column, value=value, days=days, scale=self.scale)
        source = column if value is None else f"{column}={value}"
        parts = (self.log, source, f"{measure}_{days}d" if days else measure)
        return Feature(
            name=".".join(part for part in parts if part),
            description=f"{self.log}: {said}",
            group=f"{self.log}.{source or topic}",
            measure=measure,
            column=column,
            value=value,
            days=days,
        )
