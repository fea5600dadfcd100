"""What a run gives back to Python."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.history import PastRun
from wayfolk.tasks.backtest import scan_output
from wayfolk.tasks.publish.own_ids import OwnIds

REPORT_HEIGHT_PX = 700
_IMPORTANCES = {"feature": pl.String, "importance": pl.Float64}


class Details:
    """What a result reads on demand. It is no dataclass, which Prefect would search."""

    def __init__(
        self,
        ids: OwnIds,
        features: Callable[[], pl.LazyFrame] | None,
        importances: Callable[[], dict[str, float]] | None,
    ) -> None:
        self.ids, self.features, self.importances = ids, features, importances


@dataclass(frozen=True)
class RunResult:
    """What a run made. Its frames are pandas', unless every frame that it was given is polars'."""

    folder: Path
    """The run's `out`, or else its folder in the workspace."""
    model_version: str | None
    """Such as `v3`."""
    as_of: date
    """The date that the run is about."""
    headline: str
    """What was predicted, and whether it beats the simple alternative."""
    alerts: list[str]
    """What must be read first, such as a likely leak."""
    metrics: dict[str, Any] = field(repr=False)
    """The content of metrics.json."""
    scores: Path | None
    """The file of scores."""
    own_folder: Path
    """The run's folder in the workspace, also where `folder` is the run's `out`."""
    details: Details | None = field(default=None, repr=False, compare=False)

    @property
    def report(self) -> Path:
        """The report's file. A notebook shows it in place of the result."""
        return self.folder / "report.html"

    @property
    def importances(self) -> Any:
        """A frame of each `feature` and its `importance`, the largest first."""
        weigh = self.details and self.details.importances
        rows = pl.DataFrame(list(weigh().items()) if weigh else [], _IMPORTANCES, orient="row")
        return self._hand_over(rows.sort("importance", descending=True, maintain_order=True))

    def read_scores(self) -> Any:
        """The scores as a frame. People who were given in a frame have the ids that it had."""
        if not self.scores:
            raise InputError("This run has no scores. `wayfolk.run` and `wayfolk.score` make them.")
        has_own = bool(self.details and self.details.ids)
        file = self.own_folder / self.scores.name if has_own else self.scores
        past = PastRun(self.own_folder)

        def scan() -> pl.LazyFrame:
            zone = past.record["job"]["timezone"] or "UTC"
            times = pl.selectors.datetime(time_zone="*").dt.convert_time_zone(zone)
            return scan_output(past, file).with_columns(times)

        return self._read("scores", scan)

    def read_features(self) -> Any:
        """What the model was given, as a frame with the same ids as `read_scores`."""
        if not (self.details and self.details.features):
            raise InputError("This run has no features. `wayfolk.run` and `wayfolk.score` do.")
        return self._read("features", self.details.features)

    def _read(self, what: str, scan: Callable[[], pl.LazyFrame]) -> Any:
        try:
            rows = scan().collect()
        except (FileNotFoundError, AttributeError):
            raise InputError(
                f"This run's {what} are gone: they have expired, or `wayfolk forget` has cleared "
                "them. Run it again."
            ) from None
        return self._hand_over(rows)

    def _hand_over(self, rows: pl.DataFrame) -> Any:
        return self.details.ids.restore(rows) if self.details else rows.to_pandas()

    def _repr_html_(self) -> str | None:
        """In a frame of its own, so that the report's styles and the notebook's stay apart."""
        if not self.report.exists():
            return None
        page = escape(self.report.read_text(encoding="utf-8"))
        size = f'style="width: 100%; height: {REPORT_HEIGHT_PX}px; border: 0"'
        return f'<iframe title="Report" sandbox {size} srcdoc="{page}"></iframe>'
