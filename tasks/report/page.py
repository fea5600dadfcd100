"""The report as one HTML file that needs no network and runs no script."""

import json
import re
from base64 import b64encode
from functools import lru_cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

from wayfolk.tasks.report.blocks import Block
from wayfolk.tasks.report.charts import COLOURS

_STYLE = {
    "font": "Liberation Sans, Arial, sans-serif",
    "view": {"continuousWidth": 310, "continuousHeight": 210, "stroke": None},
    "mark": {"color": "#1f6f8b"},
    "axis": {"gridColor": "#e8ecef", "labelFontSize": 13, "titleFontSize": 13, "tickCount": 5},
    "legend": {
        "orient": "bottom",
        "columns": 1,
        "labelFontSize": 13,
        "titleFontSize": 13,
        "labelLimit": 0,
    },
    "range": {"category": COLOURS},
}


def render_page(content: dict[str, Any]) -> str:
    """Fill the template. All text is escaped."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wayfolk.tasks.report", "."), autoescape=True
    )
    templates.filters["keys_as_code"] = _show_keys_as_code
    templates.filters["interval_below"] = _show_interval_below
    figures: dict[str, list[Block]] = {}
    for figure in content["figures"]:
        figures.setdefault(figure.get("whose", ""), []).append(figure)
    page = templates.get_template("report.html")
    return page.render(content, figures=figures, picture=_draw_without_names)


def _show_keys_as_code(text: str) -> Markup:
    return Markup(re.sub(r"`([\w. -]+)`", r"<code>\1</code>", str(escape(text))))


def _show_interval_below(text: str) -> Markup:
    return Markup(re.sub(r"\([\d.–-]+ to [\d.–-]+\)$", r"<small>\g<0></small>", str(escape(text))))


def draw_chart(block: Block) -> str:
    """A chart as the address of an SVG picture, in which text can only ever be text."""
    return _draw(json.dumps({"config": _STYLE} | block["spec"]))


def _draw_without_names(block: Block) -> str:
    """The page sets the legend as text."""
    style = _STYLE | {"legend": {"disable": True}} if block["legend"] else _STYLE
    return _draw(json.dumps({"config": style} | block["spec"]))


@lru_cache(maxsize=32)  # the UI shows a report's first charts again
def _draw(spec: str) -> str:
    import vl_convert

    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
