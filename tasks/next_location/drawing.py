"""A flat map with a scale and a legend, as a chart for the report."""

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
import shapely

from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE
from wayfolk.tasks.report import blocks, charts

Layer = dict[str, Any]
SHADES = ["#c6e2e9", "#86c0d2", "#4b9bb8", "#1f6f8b", "#0d3f52"]
_BLANK, _INK = "#e9e6df", "#1f2933"
_WIDTH_PX, _SCALE_PX = 330, 24
_LEAST_KM = 3


@dataclass(frozen=True)
class Sheet:
    """The part of the world that a map shows, north up."""

    corner: np.ndarray  # the longitude and latitude at the top left
    px_per_degree: np.ndarray
    height_px: int

    @classmethod
    def around(cls, shapes: np.ndarray) -> Self:
        low, high = shapely.total_bounds(shapes).reshape(2, 2)
        km_per_degree = KM_PER_DEGREE * np.array([np.cos(np.radians((low + high)[1] / 2)), 1])
        wide_km, tall_km = np.maximum((high - low) * km_per_degree * 1.1, _LEAST_KM)
        px_per_km = _WIDTH_PX / max(wide_km, tall_km)
        size_px = np.array([_WIDTH_PX, round(max(tall_km * px_per_km, _WIDTH_PX / 3))])
        px_per_degree = px_per_km * km_per_degree * [1, -1]
        return cls((low + high - size_px / px_per_degree) / 2, px_per_degree, int(size_px[1]))

    def place(self, degrees: np.ndarray) -> np.ndarray:
        """Rows of longitude and latitude as pixels."""
        return ((degrees - self.corner) * self.px_per_degree).round(1)

    def outline(self, shapes: np.ndarray) -> Layer:
        """Borders alone."""
        return self._trace(shapes, [{}] * len(shapes), fill=None, stroke="#8a8579", strokeWidth=0.5)

    def fill(
        self, shapes: np.ndarray, kinds: pl.Series, colours: dict[str, str], blank: str
    ) -> Layer:
        """Shapes in the colour of their kind. The legend also says what `blank` land means."""
        scale = {"domain": [*colours, blank], "range": [*colours.values(), _BLANK]}
        colour = {"field": "properties.kind", "type": "nominal", "scale": scale}
        legend = {"title": kinds.name, "symbolType": "square", "symbolStrokeColor": "#8a8579"}
        layer = self._trace(
            shapes, [{"kind": kind} for kind in kinds], strokeWidth=0.2, stroke="white"
        )
        return layer | {"encoding": {"color": colour | {"legend": legend}}}

    def draw(self, title: str, note: str, *layers: Layer) -> blocks.Block:
        """The layers on blank land, above a scale bar. The note goes under the title."""
        land = {"type": "rect", "color": _BLANK, "x": 0, "y": 0}
        land |= {"x2": _WIDTH_PX, "y2": self.height_px}
        spec = {
            "width": _WIDTH_PX,
            "height": self.height_px + _SCALE_PX,
            "projection": {"type": "identity", "scale": 1, "translate": [0, 0]},
            "layer": [_once(land), *layers, *self._draw_scale()],
        }
        return charts.chart(f"{title}. {note}", spec)

    def _trace(self, shapes: np.ndarray, properties: list[dict[str, Any]], **style: Any) -> Layer:
        drawn = shapely.make_valid(shapely.transform(shapes, self.place))
        drawn = shapely.intersection(drawn, shapely.box(0, 0, _WIDTH_PX, self.height_px))
        # What is smaller than a pixel is still seen.
        is_speck = (shapely.area(drawn) < 4) & ~shapely.is_empty(drawn)
        drawn[is_speck] = shapely.buffer(shapely.centroid(drawn[is_speck]), 1, cap_style="square")
        geometries = shapely.to_geojson(shapely.simplify(shapely.buffer(drawn, 0), 0.3))
        features = [
            {"type": "Feature", "geometry": json.loads(geometry), "properties": own}
            for geometry, own, is_off in zip(
                geometries, properties, shapely.is_empty(drawn), strict=True
            )
            if not is_off
        ]
        return {"data": {"values": features}, "mark": {"type": "geoshape", "aria": False, **style}}

    def _draw_scale(self) -> list[Layer]:
        px_per_km = -self.px_per_degree[1] / KM_PER_DEGREE
        lengths_km = np.outer(10.0 ** np.arange(-1, 5), [1, 2, 5]).ravel()
        km = lengths_km[lengths_km * px_per_km <= _WIDTH_PX / 3].max()
        end, y = round(km * px_per_km, 1), self.height_px + _SCALE_PX / 2
        bar = {"type": "rect", "color": _INK, "x": 0, "x2": end, "y": y - 2, "y2": y + 2}
        text = {"type": "text", "color": _INK, "fontSize": 13, "y": y}
        return [
            _once(bar),
            _once(text | {"text": f"{km:g} km", "x": end + 6, "align": "left"}),
            _once(text | {"text": "north is up", "x": _WIDTH_PX, "align": "right"}),
        ]


def at_pixel(field: str) -> dict[str, Any]:
    """A channel whose values are those of `Sheet.place`."""
    return {"field": field, "type": "quantitative", "scale": None, "axis": None}


def shade(values: pl.Series) -> tuple[pl.Series, dict[str, str]]:
    """Put positive values into classes that widen in step. Return each one's, and the shades."""
    least, most = np.quantile(values, [0, 1])
    count = int(np.clip(np.log(most / least) / np.log(1.3), 1, len(SHADES)))
    steps = np.geomspace(least, most, count + 1)[:-1]
    units = 10.0 ** (np.floor(np.log10(steps)) - 1)
    lows = np.unique(np.floor(steps / units + 1e-9) * units).round(9)
    names = [f"{low:,.9g} to under {high:,.9g}" for low, high in pairwise(lows)]
    names.append(f"{lows[-1]:,.9g} or more")
    classes = pl.Series(values.name, names).gather(np.searchsorted(lows, values + 1e-9) - 1)
    return classes, dict(zip(names, SHADES[-len(names) :], strict=True))


def _once(mark: dict[str, Any]) -> Layer:
    return {"data": {"values": [{}]}, "mark": mark | {"aria": False}}
