"""Charts. A column's name is its axis title.

Lines and maps are Vega-Lite pictures. A name is never part of a picture: the page sets it as text,
which wraps at any length and takes its script from the reader's own fonts.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl

from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.report.blocks import Block, Records, as_records, format_cell, format_interval

MAX_POINTS = 200  # on one line
MAX_GRID, MAX_GRID_DIGITS = 6, 25  # the columns, and the characters in a row, that fit a phone
LINE_WIDTH_PX = 360  # with the axis, so that long numbers do not shrink the text
COLOURS = [
    "#1f6f8b", "#e08e2b", "#7b8794", "#5b9e5b", "#b5485d",
    "#7d5ba6", "#8c6d46", "#45b5c4", "#d67ab1", "#b3b32e",
]  # fmt: skip


def chart(title: str, spec: dict[str, Any], legend: Sequence[str] = ()) -> Block:
    """Any Vega-Lite specification with its data inline. `legend` is as for `colour_by`."""
    keys = list(zip(legend, cycle(COLOURS)))
    return {"kind": "chart", "title": title, "spec": spec, "legend": keys}


def colour_by(field: str, legend: Sequence[str]) -> dict[str, Any]:
    """A channel that colours these names as the page's legend does."""
    scale = {"domain": list(legend), "range": COLOURS}
    return {"field": field, "type": "nominal", "title": None, "scale": scale}


def line_chart(
    title: str, rows: Records, x: str, y: str, by: str | None = None, diagonal: bool = False
) -> Block | None:
    """A line through the rows in their order, for each value of `by`; long ones are thinned."""
    lines: dict[str, list[dict[str, Any]]] = {}
    for row in as_records(rows):
        lines.setdefault(str(row[by]) if by else "", []).append({"x": row[x], "y": row[y]})
    if not lines:
        return None
    values: list[dict[str, Any]] = [
        point | {"by": name, "order": order}
        for name, line in lines.items()
        for order, point in enumerate([*line[: -1 : len(line) // MAX_POINTS + 1], line[-1]])
    ]
    encoding = {"x": measure("x", x), "y": measure("y", y)}
    if all(isinstance(point["x"], int) for point in values):
        encoding["x"]["axis"] = {"tickMinStep": 1}
    legend = list(lines) if by else []
    colour = {"color": colour_by("by", legend)} if by else {}
    has_points = max(map(len, lines.values())) <= 30
    layers = [
        {
            "data": {"values": values},
            "mark": {"type": "line", "point": has_points},
            "encoding": encoding | colour | {"order": {"field": "order"}},
        }
    ]
    if diagonal:
        known = [point[axis] for point in values for axis in "xy" if point[axis] is not None]
        ends = [{"x": end, "y": end} for end in (min(known), max(known))]
        mark = {"type": "line", "color": "#9aa5b1", "strokeDash": [4, 4], "strokeWidth": 1}
        layers.insert(0, {"data": {"values": ends}, "mark": mark, "encoding": encoding})
    return chart(title, {"layer": layers, "width": LINE_WIDTH_PX, "autosize": "fit-x"}, legend)


def calibration_chart(probabilities: np.ndarray, came_true: np.ndarray) -> Block | None:
    """In up to ten bins of about equal size: the stated chance, and how often it came true."""
    x, y = "Stated chance", "Share that came true"
    bins = np.clip(len(probabilities) // 100, 2, 10)
    rank = ((pl.col(x).rank("average") - 1) * bins // len(probabilities)).alias("bin")
    rows = pl.DataFrame({x: probabilities, y: came_true.astype(np.float64)})
    means = rows.group_by(rank).agg(pl.all().mean(), pl.len()).filter(pl.col("len") >= MIN_GROUP)
    return line_chart("Calibration", means.sort(x), x, y, diagonal=True)


def bar_chart(title: str, rows: Records, label: str, value: str) -> Block | None:
    """A horizontal bar from zero for each row, in their order."""
    records = as_records(rows)
    most = max((row[value] for row in records), default=0) or 1
    bars = [
        {"name": str(row[label]), "text": format_cell(row[value]), "end": row[value] / most}
        for row in records
    ]
    return {"kind": "bars", "title": title, "unit": value, "bars": bars} if bars else None


def interval_chart(title: str, comparison: Mapping[str, Any], metric: str) -> Block | None:
    """One metric of `metrics.compare`: a dot and its interval for each model."""
    places = {"start": "low", "dot": "value", "end": "high"}
    known = {
        model: metrics[metric]
        for model, metrics in comparison.items()
        if metric in metrics and all(np.isfinite(metrics[metric][key]) for key in places.values())
    }
    if not known:
        return None
    ends = [result[key] for result in known.values() for key in places.values()]
    low, span = min(ends), np.ptp(ends) or 1
    bars = [
        {"name": model, "text": format_interval(result)}
        | {place: (result[key] - low) / span for place, key in places.items()}
        for model, result in known.items()
    ]
    return {"kind": "bars", "title": title, "unit": f"{metric} (95% interval)", "bars": bars}


def confusion_chart(cells: Records, classes: list[str]) -> Block | None:
    """The `People` of each `True` and `Predicted` class: a grid, or the largest cells as bars."""
    people = {(cell["True"], cell["Predicted"]): cell["People"] for cell in as_records(cells)}
    if not people:
        return None
    title, most = "People by true and predicted class", max(people.values())
    if len(classes) > MAX_GRID or len(classes) * len(format_cell(most)) > MAX_GRID_DIGITS:
        largest = sorted(people, key=lambda cell: -people[cell])[: MAX_GRID**2]
        rows = [{"Cell": "{}, predicted as {}".format(*c), "People": people[c]} for c in largest]
        return bar_chart(f"{title}: the largest groups", rows, "Cell", "People")
    counts = [[people.get((true, said)) for said in classes] for true in classes]
    return {"kind": "grid", "title": title, "classes": classes, "counts": counts, "most": most}


def measure(field: str, title: str, **scale: Any) -> dict[str, Any]:
    """A channel for numbers. Unless `scale` is given, it need not start at zero."""
    scale = scale or {"zero": False}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale}
