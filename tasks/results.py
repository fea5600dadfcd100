"""What a flow's tasks hand over for publishing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import polars as pl

from wayfolk.frames import Frame
from wayfolk.storage.artifacts import Artifact, Named
from wayfolk.tasks.report.blocks import Block, Section


@dataclass(frozen=True)
class Notes:
    """What a task has to say. The notes of several add up, in the report's order.

    The report opens with four answers for a reader who knows no statistics: `subject`, `headline`,
    `advice`, and `alerts` with `doubts`. The `figures` and the `overview` are for that reader too.

    >>> (Notes("Trained.", metrics={"auc": 0.7}) + Notes("It takes over.")).headline
    'Trained. It takes over.'
    """

    headline: str = ""  # a sentence or two: whether it beats the simple alternative
    figures: list[Block] = field(default_factory=list)  # large numbers, from `blocks.figures`
    alerts: list[str] = field(default_factory=list)  # what must be read first, such as a leak
    findings: list[str] = field(default_factory=list)  # what else was wrong, or was skipped
    sections: list[Section] = field(default_factory=list)  # the method
    metrics: dict[str, Any] = field(default_factory=dict)  # for metrics.json
    quality: dict[str, Any] = field(default_factory=dict)  # for quality.json
    # By input and rule, the rows that turned out bad after they were read.
    rejected: dict[str, dict[str, int]] = field(default_factory=dict)
    subject: str = ""  # what was predicted, and for how many people
    advice: list[str] = field(default_factory=list)  # what to do
    doubts: list[str] = field(default_factory=list)  # what to distrust though nothing went wrong
    overview: list[Section] = field(default_factory=list)  # of the output, above the method

    @classmethod
    def of_leaks(cls, leaks: list[str]) -> "Notes":
        """What every run that scores with such a model opens with."""
        alerts = [
            f"The model has a likely leak: '{name}' nearly gave the answer away in training. If it "
            "is known only after the outcome, the model is worse than its test says."
            for name in leaks
        ]
        return cls(alerts=alerts)

    def mind_leaks(self, leaks: list[str]) -> "Notes":
        """A test that a leak has flattered is no ground for advice."""
        if not leaks:
            return self
        advice = f"Do not act on this yet. First see whether '{leaks[0]}' gives the answer away."
        return replace(self, advice=[advice])

    def __add__(self, other: "Notes") -> "Notes":
        return Notes(**{key: _join(ours, vars(other)[key]) for key, ours in vars(self).items()})


def _join(ours: Any, more: Any) -> Any:
    if isinstance(ours, str):
        return f"{ours} {more}".strip()
    return ours | more if isinstance(ours, dict) else ours + more


class Result(Artifact):
    """What a task returns. A field that is `Named` as `out/stays.parquet` goes to the user."""

    notes: Notes = Notes()


class Verdict(Result):
    """What training's test found. Every run that scores with the model repeats it.

    So its headline, figures, alerts, advice and doubts must be as true there as in training.
    """


class Scores(Result):
    rows: pl.LazyFrame  # as the user gets them
    everyone: pl.LazyFrame | None = None  # for a backtest: no top cut off, and `_fingerprint`
    main_inputs: pl.LazyFrame | None = None  # a row for each person, by which drift is told
    covers: list[str] = []  # the inputs all of whose people have a row, once they have a record


def stamp_scores(rows: Frame, as_of: date, version: str | None) -> Frame:
    """Add what is the same in every row of a run's scores."""
    return rows.with_columns(as_of=pl.lit(as_of), model_version=pl.lit(version, pl.String))


class Model(Result):
    """What a model version holds. Whatever is about people is `Named` as `people/...`.

    `learnt` has a row for each outcome that the model was given: the columns that say whose it is,
    `_label` as text, the last `_time` that it tells of, and the `_fingerprint` of the features if
    they are so rich that an equal row must be a copy. The last three may be null.
    """

    learnt: Annotated[pl.LazyFrame, Named("people/learnt")]
    leaks: list[str] = []  # columns that nearly give the label


@dataclass(frozen=True)
class Results:
    """All that a run made. The notes of `scores` and `model` come last unless they are listed."""

    parts: list[Result]
    scores: Scores | None = None
    model: Model | None = None
    as_of: date | None = None  # where the data decides the date
    # For Python, which may never ask: what the model was given, and each feature's weight in it.
    features: Callable[[], pl.LazyFrame] | None = None
    importances: Callable[[], dict[str, float]] | None = None

    @property
    def notes(self) -> Notes:
        return sum((part.notes for part in self._all()), Notes())

    @property
    def verdict(self) -> Notes:
        """What a model version keeps of training's report."""
        said = sum((part.notes for part in self.parts if isinstance(part, Verdict)), Notes())
        return Notes(
            said.headline, said.figures, said.alerts, advice=said.advice, doubts=said.doubts
        )

    def list_output_files(self) -> list[Path]:
        return [file for part in self._all() for file in sorted(part.folder.glob("out/*"))]

    def _all(self) -> Iterable[Result]:
        return dict.fromkeys(filter(None, [*self.parts, self.model, self.scores]))
