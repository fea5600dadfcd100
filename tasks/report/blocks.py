"""What a report is made of. Sections and blocks are plain JSON, so a task can store them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from wayfolk.sensitive import MIN_GROUP

Block = dict[str, Any]
Section = dict[str, Any]
Records = pl.DataFrame | Sequence[Mapping[str, Any]]

# Whose figures they are. The page never sets those of different people side by side.
TESTED = "In training's test, where the truth was hidden from the model"
LABELLED = "Among the people whom the model learnt from"
SCORED = "Among the people who were scored"
FOLLOWED_UP = "Among the people who were scored, and whose truth is now known"


def section(title: str, text: str, *blocks: Block | None, whose: str = "") -> Section:
    """A heading, a paragraph that says how to read what follows, and tables and charts."""
    shown = [block for block in blocks if block]
    return {"title": title, "whose": whose, "text": text, "blocks": shown}


def figure(label: str, value: str, note: str = "") -> Block:
    """A large number for the top of the report."""
    return {"label": label, "value": value, "note": note}


def figures(whose: str, *shown: Block) -> list[Block]:
    """Large numbers that are about the same people, such as `TESTED`, under that caption."""
    return [one | {"whose": whose} for one in shown]


def interval_figure(label: str, result: Mapping[str, Any], spelling: str = "{:.3f}") -> Block:
    """One metric of `metrics.compare` as a large number, with its interval under it."""
    value, low, high = (spelling.format(result[key]) for key in ("value", "low", "high"))
    return figure(label, value, f"95% interval {low} to {high}")


def table(rows: Records, title: str = "", marked: int | None = None) -> Block | None:
    """A table whose headers are the keys. Row `marked` stands out. With no rows there is none."""
    records = as_records(rows)
    if not records:
        return None
    header = list(dict.fromkeys(key for record in records for key in record))
    cells = [[format_cell(record.get(key)) for key in header] for record in records]
    return {"kind": "table", "title": title, "header": header, "rows": cells, "marked": marked}


def comparison_table(
    comparison: Mapping[str, Any], title: str = "", more: Mapping[str, Mapping[str, Any]] = {}
) -> Block | None:
    """The result of `metrics.compare`, with intervals. `more` adds columns, by model."""
    rows = [
        {"Model": model}
        | {name: format_interval(result) for name, result in metrics.items()}
        | {name: values.get(model) for name, values in more.items()}
        for model, metrics in comparison.items()
    ]
    return table(rows, title, marked=0)


def hide_small_groups(rows: pl.DataFrame, people: str, *within: str) -> pl.DataFrame:
    """Drop the groups of few `people`, and the next smallest if a total would give theirs away.

    Totals may be known for all rows, and for those that share each column of `within`.

    >>> hide_small_groups(pl.DataFrame({"people": [90, 20, 3]}), "people")["people"].to_list()
    [90]
    """
    size, is_hidden = pl.col(people), pl.col("_is_hidden")
    rows = rows.with_columns(_is_hidden=size < MIN_GROUP)
    is_telling = size.filter(is_hidden).sum().is_between(1, MIN_GROUP - 1)
    is_next = pl.when(~is_hidden).then(size).rank("ordinal").eq_missing(1)
    for total in [*within, None]:
        hides = is_hidden | (is_telling & is_next)
        rows = rows.with_columns(hides.over(total) if total else hides)
    return rows.filter(~is_hidden).drop("_is_hidden")


def list_names(names: Sequence[str]) -> str:
    """
    >>> list_names(["sex"]), list_names(["sex", "age", "income"])
    ('sex', 'sex, age and income')
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_interval(result: Mapping[str, Any]) -> str:
    """Such as `0.671 (0.660 to 0.682)`."""
    value, low, high = (format_cell(result[key]) for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def format_share(share: float) -> str:
    """
    >>> format_share(0.236), format_share(0.0236), format_share(0.000236)
    ('24%', '2.4%', '0.024%')
    """
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def format_cell(value: Any) -> str:
    """Counts with separators, measures to three decimals, and a dash for what is unknown."""
    value = value.item() if hasattr(value, "item") else value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def as_records(rows: Records) -> list[dict[str, Any]]:
    """A frame or a list of mappings as a list of dicts."""
    return rows.to_dicts() if isinstance(rows, pl.DataFrame) else [dict(row) for row in rows]
