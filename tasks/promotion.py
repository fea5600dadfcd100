"""Whether a new model version goes into use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.storage.versions import Versions
from wayfolk.tasks.backtest import Outcomes
from wayfolk.tasks.node import announce, cached_task, stop_if_cancelled
from wayfolk.tasks.results import Model, Notes, Result

_LOSSES = "champion", "challenger"


class RetrainTest(Result):
    against: str  # the version in use
    is_won: bool


@cached_task(version=1)
def judge_retrain(
    losses: Outcomes | str, champion: str, leaks: list[str], min_rows: int
) -> RetrainTest:
    """The new model wins if its mean loss is no higher, on enough rows that are new to both.

    `losses` is the reason where the model in use could not be tested.
    """
    verdict: dict[str, Any] = {"against": champion, "rows": 0, "takes_over": False}
    if leaks:
        outcome = f"waits: '{leaks[0]}' is likely a leak."
    elif isinstance(losses, str):
        outcome = f"waits: {champion} could not be tested on these inputs. {losses}"
    elif len(rows := _read_losses(losses)) < min_rows:
        verdict["rows"] = len(rows)
        outcome = (
            f"waits: {len(rows):,} labelled rows are new to {champion}, "
            f"and the test needs {min_rows:,}."
        )
    else:
        old, new = rows.mean().row(0)
        verdict |= {"rows": len(rows), "loss": new, "loss_in_use": old, "takes_over": new <= old}
        outcome = (
            f"{'takes over' if new <= old else 'waits'}: its loss is {new:.4f} against "
            f"{champion}'s {old:.4f}, on {len(rows):,} rows that {champion} never trained on."
        )
    verdict["verdict"] = f"The retrained model {outcome}"
    findings = [] if isinstance(losses, str) else losses.notes.findings
    notes = Notes(verdict["verdict"], findings=findings, metrics={"retrain_test": verdict})
    return RetrainTest(against=champion, is_won=verdict["takes_over"], notes=notes)


def will_take_over(name: str, model: Model, promote: bool, test: RetrainTest | None) -> bool:
    """A new version goes into use if asked to; or, without a leak, as the first or as a winner."""
    in_use = Versions(name).promoted()
    # A win counts only against the model that is still in use.
    has_won = test is not None and test.is_won and test.against == in_use
    return promote or (not model.leaks and (in_use is None or has_won))


@contextmanager
def keeping_version(name: str, draft: Path, takes_over: bool) -> Iterator[None]:
    """Make the draft a version after the block, also if that fails, unless the run is stopped."""

    def keep() -> None:
        stop_if_cancelled()
        Versions(name).add(draft)
        if takes_over:
            Versions(name).promote(draft.name)
            announce(f"Model {name} {draft.name} is now in use.")

    try:
        yield
    except Exception:
        keep()  # the output that names it has been written
        raise
    keep()


def announce_waiting(name: str) -> None:
    """Say so if there is a newer version than the one in use."""
    versions = Versions(name)
    if waiting := versions.waiting():
        announce(
            f"Model {name} {waiting} is waiting; scoring uses {versions.promoted() or 'none'}. "
            f"To put it to use: wayfolk models promote {name} {waiting}"
        )


def _read_losses(outcomes: Outcomes) -> pl.DataFrame:
    """A person's targets make one row. A row that one model cannot score counts against it."""
    rows = outcomes.rows.with_columns(pl.col(_LOSSES).cast(pl.Float64).fill_nan(None))
    rows = rows.filter(pl.any_horizontal(pl.col(_LOSSES).is_not_null()))
    losses = pl.col(_LOSSES).fill_null(float("inf"))
    if "target" in rows:
        return rows.group_by("person_id").agg(losses.mean()).sort("person_id").select(_LOSSES)
    return rows.select(losses)
