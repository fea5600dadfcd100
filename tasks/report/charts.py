"""Charts, as Vega-Lite specifications. A column's name is its axis title."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.report.blocks import Block, Records, as_records

MAX_POINTS = 200  # on one line


def chart(title: str, spec: dict[str, Any]) -> Block:
    """Any Vega-Lite specification with its data inline."""
    return {"kind": "chart", "title": title, "spec": spec}


def line_chart(
    title: str, rows: Records, x: str, y: str, by: str | None = None, diagonal: bool = False
) -> Block | None:
    """A line through the rows in their order, for each value of `by`; long ones are thinned."""
    lines: dict[Any, list[dict[str, Any]]] = {}
    for row in as_records(rows):
        lines.setdefault(row[by] if by else "", []).append({"x": row[x], "y": row[y]})
    if not lines:
        return None
    values = [
        point | {"by": name, "order": order}
        for name, line in lines.items()
        for order, point in enumerate([*line[: -1 : len(line) // MAX_POINTS + 1], line[-1]])
    ]
    encoding = {"x": measure("x", x), "y": measure("y", y)}
    if all(isinstance(point["x"], int) for point in values):
        encoding["x"]["axis"] = {"tickMinStep": 1}
    colour = {"color": _names("by")} if by else {}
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
    return chart(title, {"layer": layers})


def calibration_chart(probabilities: np.ndarray, came_true: np.ndarray) -> Block | None:
    """In up to ten bins of about equal size: the stated chance, and how often it came true."""
    x, y = "Stated chance", "Share that came true"
    bins = np.clip(len(probabilities) // 100, 2, 10)
    rank = ((pl.col(x).rank("average") - 1) * bins // len(probabilities)).alias("bin")
    rows = pl.DataFrame({x: probabilities, y: came_true.astype(np.float64)})
    means = rows.group_by(rank).agg(pl.all().mean(), pl.len()).filter(pl.col("len") >= MIN_GROUP)
    return line_chart("Calibration", means.sort(x), x, y, diagonal=True)


def bar_chart(title: str, rows: Records, label: str, value: str) -> Block | None:
    """A horizontal bar for each row, in their order."""
    values = [{"label": str(row[label]), "value": row[value]} for row in as_records(rows)]
    names = _names("label") | {"axis": {"labelLimit": 360}}
    encoding = {"y": names, "x": measure("value", value, zero=True)}
    spec = {"data": {"values": values}, "mark": "bar", "encoding": encoding, "height": {"step": 17}}
    return chart(title, spec) if values else None


def interval_chart(title: str, comparison: Mapping[str, Any], metric: str) -> Block:
    """One metric of `metrics.compare`: a dot and its interval for each model."""
    values = [
        {"model": model, "is_ours": rank == 0} | metrics[metric]
        for rank, (model, metrics) in enumerate(comparison.items())
        if metric in metrics
    ]
    colour = {"condition": {"test": "datum.is_ours", "value": "#1f6f8b"}, "value": "#7b8794"}
    layers = [
        {"mark": "rule", "encoding": {"x": measure("low", metric), "x2": {"field": "high"}}},
        {
            "mark": {"type": "circle", "size": 70, "opacity": 1},
            "encoding": {"x": measure("value", metric)},
        },
    ]
    shared = {"y": _names("model"), "color": colour}
    spec = {"data": {"values": values}, "encoding": shared, "layer": layers, "height": {"step": 20}}
    return chart(title, spec)


def confusion_chart(cells: Records, classes: list[str]) -> Block | None:
    """A grid of the `People` in each `True` and `Predicted` class, numbered where there is room."""
    if not (values := as_records(cells)):
        return None
    scale = {"scale": {"domain": classes}}
    encoding = {
        "x": _names("Predicted") | scale | {"title": "Predicted", "axis": {"labelAngle": -35}},
        "y": _names("True") | scale | {"title": "True"},
    }
    people = {"field": "People", "type": "quantitative"}
    shade = people | {"scale": {"zero": True, "range": ["#f2f8fa", "#5fb0c9"]}}
    layers = [
        {"mark": "rect", "encoding": {"color": shade}},
        {"mark": {"type": "text", "color": "#1f2933"}, "encoding": {"text": people}},
    ]
    size = {"width": 300, "height": max(220, 13 * len(classes))}
    layers = layers if len(classes) <= 8 else layers[:1]
    spec = {"data": {"values": values}, "encoding": encoding, "layer": layers}
    return chart("Confusion", spec | size)


def measure(field: str, title: str, **scale: Any) -> dict[str, Any]:
    """A channel for numbers. Unless `scale` is given, it need not start at zero."""
    scale = scale or {"zero": False}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale}


def _names(field: str) -> dict[str, Any]:
    return {"field": field, "type": "nominal", "title": None, "sort": None}
