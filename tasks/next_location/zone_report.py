"""What the report says of the movement tables. Its maps show only what those tables publish."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl
import shapely

from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.next_location.drawing import SHADES, Layer, Sheet, at_pixel, shade
from wayfolk.tasks.next_location.movement import Frame
from wayfolk.tasks.next_location.screening import FOUND
from wayfolk.tasks.next_location.totals import Totals
from wayfolk.tasks.next_location.zones import outline_squares
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Notes, Result

_HOURS = (4, 9, 13, 19)
_MOST_FLOWS, _MOST_ZONES = 12, 3000  # on one map
_LABEL_PX = 20
_UNITS = {"flows": "trips", "commutes": "commuters", "presence": "person-hours"}
_BLANK = f"under {MIN_GROUP}: withheld, or nobody"


@cached_task(version=1, libraries=["shapely"])
def report_movement(totals: Totals, frame: Frame) -> Result:
    """The figures, the maps, and how much of each table was withheld."""
    counts = totals.notes.metrics["movement"]
    shares = [
        blocks.figure(
            f"People with a clear {name}", _spell_people(counts[key]), "in `anchors.parquet`"
        )
        for name, key in (("home", "people_with_home"), ("workplace", "people_with_work"))
    ]
    sections = [
        _map_presence(totals.presence, frame, counts),
        _map_flows(totals.flows, frame, counts),
        _account_for_tables(counts),
    ]
    return Result(
        notes=Notes(
            figures=blocks.figures(FOUND, *shares),
            advice=[
                "For planning, use `flows.csv`, `commutes.csv` and `presence.csv`, which count "
                "people by zone. They count the people in these records, not the whole population."
            ],
            doubts=_doubt_totals(counts),
            findings=_list_left_out(counts),
            overview=[section for section in sections if section],
        )
    )


@cached_task(version=1)
def explain_no_movement() -> Result:
    finding = (
        "There are no maps and no tables of movement, since no place has a position or a zone. "
        "Give `lon` and `lat`, or a column `zone` of `cells`."
    )
    return Result(notes=Notes(findings=[finding]))


def _spell_people(count: int) -> str:
    return f"{count:,}" if count >= MIN_GROUP else f"under {MIN_GROUP}"


def _say_withheld(counts: dict[str, Any], name: str) -> str:
    shown, withheld = counts[name]["shown"], counts[name]["withheld"]
    if withheld is None:
        return f"the {_UNITS[name]} of fewer than {MIN_GROUP} people"
    if not withheld:
        return "nothing"
    share = blocks.format_share(withheld / (shown + withheld))
    return f"{'over 99%' if shown and share == '100%' else share} of the {_UNITS[name]}"


def _doubt_totals(counts: dict[str, Any]) -> list[str]:
    thin = [
        f"`{name}.csv` lacks {_say_withheld(counts, name)}"
        for name in _UNITS
        if (counts[name]["withheld"] or 0) > counts[name]["shown"] / 4
    ]
    doubt = (
        f"Groups of under {MIN_GROUP} people are withheld for privacy, so {blocks.list_names(thin)}"
        ". An empty area is not one where nobody goes. Larger zones withhold less."
    )
    return [doubt] if thin else []


def _list_left_out(counts: dict[str, Any]) -> list[str]:
    remarks = {
        "stays_outside_zones": "stays lie in no zone, and count in no table of totals",
        "trips_across_gaps": "trips span a silence longer than `max_gap`, and count in no flow",
    }
    return [f"{counts[key]:,} {remark}." for key, remark in remarks.items() if counts[key]]


def _account_for_tables(counts: dict[str, Any]) -> blocks.Section:
    rows = [
        {
            "Table": f"{name}.csv",
            "Counts": unit,
            "Shown": counts[name]["shown"],
            "Withheld": f"of under {MIN_GROUP} people" if withheld is None else withheld,
        }
        for name, unit in _UNITS.items()
        for withheld in [counts[name]["withheld"]]
    ]
    text = (
        f"A row of under {MIN_GROUP} people is left out. Residents and visitors are both left "
        "empty where either would give away such a group, as in "
        f"{counts['presence']['rows_without_residents']:,} rows of `presence.csv`."
    )
    return blocks.section("What was withheld for privacy", text, blocks.table(rows), whose=FOUND)


def _find_shapes(frame: Frame, rows: pl.DataFrame, zone: str) -> np.ndarray:
    """The shape of each row's zone; None where it has none."""
    outlines = frame.outlines
    if outlines is None:
        outlines = outline_squares(frame.places.join(rows.select(zone=zone), "zone", "semi"))
    shapes = rows.select(zone=zone).join(outlines, "zone", "left", maintain_order="left")["shape"]
    return shapely.from_wkb(shapes.to_numpy())


def _outline_zones(sheet: Sheet, frame: Frame, shown: np.ndarray) -> Layer:
    """All of the user's zones, but of squares only those shown: others would say who went where."""
    if frame.outlines is None or len(frame.outlines) > _MOST_ZONES:
        return sheet.outline(shown)
    return sheet.outline(shapely.from_wkb(frame.outlines["shape"]))


def _map_presence(
    presence: pl.LazyFrame, frame: Frame, counts: dict[str, Any]
) -> blocks.Section | None:
    """Some hours of the working day that shows most people."""
    day = pl.col("hour").dt.date()
    is_off = day.cast(pl.Int64).is_in(frame.calendar.days_off)
    hours = presence.filter(pl.col("hour").dt.hour().is_in(_HOURS)).with_columns(day=day)
    days = hours.group_by("day").agg(pl.sum("people"), is_off=is_off.first())
    chosen = days.sort("is_off", -pl.col("people"), "day").head(1)
    rows = hours.join(chosen, "day", "semi").sort("people", "hour", "zone").collect()
    rows = rows.filter(pl.int_range(pl.len(), 0, -1).over("hour") <= _MOST_ZONES)
    shapes = _find_shapes(frame, rows, "zone")
    rows, shapes = rows.filter(~shapely.is_missing(shapes)), shapes[~shapely.is_missing(shapes)]
    if rows.is_empty():
        return None
    sheet, (classes, shades) = Sheet.around(shapes), shade(rows["people"].alias("People in a zone"))
    note, maps = f"Withheld over all days: {_say_withheld(counts, 'presence')}.", []
    for hour in _HOURS:
        is_now = rows["hour"].dt.hour() == hour
        now = shapes[is_now.to_numpy()]
        layers = sheet.fill(now, classes.filter(is_now), shades, _BLANK)
        title = f"{hour:02}:00 to {hour + 1:02}:00"
        maps.append(sheet.draw(title, note, layers, _outline_zones(sheet, frame, now)))
    text = (
        f"The people who stayed in each zone on {rows['day'][0]:%A, %d %B %Y}; `presence.csv` has "
        "every hour of every day. People on the move are in no zone."
    )
    if rows["hour"].unique_counts().max() == _MOST_ZONES:
        text += f" Only the {_MOST_ZONES:,} fullest zones are drawn."
    return blocks.section("Presence through the day", text, *maps, whose=FOUND)


def _map_flows(flows: pl.LazyFrame, frame: Frame, counts: dict[str, Any]) -> blocks.Section | None:
    ends = "origin", "destination"
    pairs = flows.filter(pl.col("origin") != pl.col("destination")).group_by(
        one=pl.min_horizontal(ends), other=pl.max_horizontal(ends)
    )
    largest = pairs.agg(pl.sum("trips")).sort(-pl.col("trips"), "one", "other").head(_MOST_FLOWS)
    rows = largest.with_row_index("rank", offset=1).collect()
    if rows.is_empty():
        return None
    shapes = np.column_stack([_find_shapes(frame, rows, end) for end in ("one", "other")])
    is_drawn, drawn = ~shapely.is_missing(shapes).any(axis=1), None
    if is_drawn.any():
        sheet = Sheet.around(shapes := shapes[is_drawn])
        lines = _draw_flows(sheet, rows.filter(is_drawn), shapes)
        note = f"Withheld: {_say_withheld(counts, 'flows')}."
        zones = _outline_zones(sheet, frame, shapes.ravel())
        drawn = sheet.draw("Numbered as in the table", note, zones, *lines)
    days = frame.calendar.days
    first, last = (date(1970, 1, 1) + timedelta(day) for day in (days[0], days[-1]))
    text = (
        f"Trips between two zones, in both directions, from {first} to {last}. A day on which "
        f"under {MIN_GROUP} people made a trip adds nothing, so small flows are understated most."
    )
    table = rows.select(Flow="rank", Between="one", And="other", Trips="trips")
    return blocks.section("The largest flows", text, drawn, blocks.table(table), whose=FOUND)


def _draw_flows(sheet: Sheet, rows: pl.DataFrame, shapes: np.ndarray) -> list[Layer]:
    (x, y), (x2, y2) = (
        sheet.place(shapely.get_coordinates(shapely.point_on_surface(end))).T for end in shapes.T
    )
    lines = rows.select("rank", "trips", x=x, y=y, x2=x2, y2=y2)
    at = _place_labels(x + 1j * y, x2 + 1j * y2)
    lines = lines.with_columns(at_x=at.real, at_y=at.imag)
    width = {"field": "trips", "type": "quantitative", "scale": {"range": [0, 7], "zero": True}}
    sizes = sorted({lines["trips"][0], lines["trips"][-1]})
    legend = {"title": "Trips", "values": sizes, "symbolType": "stroke", "symbolSize": 500}
    legend["symbolStrokeColor"] = SHADES[3]
    ends = {"x": at_pixel("x"), "y": at_pixel("y"), "x2": {"field": "x2"}, "y2": {"field": "y2"}}
    middle = {"x": at_pixel("at_x"), "y": at_pixel("at_y")}
    marks = [
        (
            {"type": "rule", "color": SHADES[3], "opacity": 0.6, "strokeCap": "round"},
            ends | {"strokeWidth": width | {"legend": legend}},
        ),
        ({"type": "circle", "color": "white", "size": 260, "opacity": 0.9}, middle),
        (
            {"type": "text", "color": "#1f2933", "fontSize": 12},
            middle | {"text": {"field": "rank"}},
        ),
    ]
    data = {"values": lines.to_dicts()}
    return [{"data": data, "mark": mark, "encoding": encoding} for mark, encoding in marks]


def _place_labels(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A point on each line, as a complex number: the middle, or as near as other labels allow."""
    placed = np.array([np.inf])
    for start, end in zip(starts, ends, strict=True):
        along = start + (end - start) * np.array([0.5, 0.65, 0.35, 0.8, 0.2])
        room = np.abs(along[:, None] - placed).min(axis=1).clip(max=_LABEL_PX)
        placed = np.append(placed, along[room.argmax()])
    return placed[1:].round(1)
