"""Whether a new model version goes into use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.stored import Parts, Stored
from wayfolk.storage.tables import Tables
from wayfolk.storage.versions import Versions
from wayfolk.tasks.node import announce, stop_if_cancelled, stored
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import AnyJob, Run, with_model

Rematch = Callable[[Run[AnyJob], Tables, list[Stored]], Stored]


def list_losses(champion: Any = (), challenger: Any = ()) -> Parts:
    """What a rematch gives: each row's loss under the model in use, and under the new one."""
    losses = {"champion": champion, "challenger": challenger}
    return {"losses": pl.DataFrame(losses, dict.fromkeys(losses, pl.Float64))}


def hold_rematch(
    run: Run[AnyJob], tables: Tables, results: list[Stored], rematch: Rematch[AnyJob]
) -> list[Stored]:
    """Test the new model against the one in use. The verdict joins the results."""
    champion = Versions(run.job.name).promoted()
    if not (champion and Results(results).files("model")):
        return results
    try:
        played: Stored | str = rematch(with_model(run, champion), tables, results)
    except InputError as error:  # such as columns that the model in use needs and that are gone
        played = str(error)
    return [*results, judge_rematch(played, champion, run.job.schedule.min_test_rows)]


@stored
def judge_rematch(played: Stored | str, champion: str, min_rows: int) -> Parts:
    """The new model wins if its mean loss is no higher, on enough rows that are new to both."""
    verdict: dict[str, Any] = {"against": champion, "rows": 0, "takes_over": False}
    if isinstance(played, str):
        outcome = f"waits: {champion} could not be tested on these inputs. {played}"
    elif len(losses := _read_losses(played)) < min_rows:
        verdict["rows"] = len(losses)
        outcome = (
            f"waits: {len(losses):,} labelled rows are new to {champion}, "
            f"and the test needs {min_rows:,}."
        )
    else:
        old, new = losses.mean().row(0)
        verdict |= {"rows": len(losses), "loss": new, "loss_in_use": old, "takes_over": new <= old}
        outcome = (
            f"{'takes over' if new <= old else 'waits'}: its loss is {new:.4f} against "
            f"{champion}'s {old:.4f}, on {len(losses):,} rows that {champion} never trained on."
        )
    verdict["verdict"] = f"The retrained model {outcome}"
    return {"metrics": {"retrain_test": verdict}, "headline": verdict["verdict"]}


def will_take_over(name: str, promote: bool, results: Results) -> bool:
    """A new version goes into use if it is the first, was asked for or won its test."""
    in_use, test = Versions(name).promoted(), results.merged("metrics").get("retrain_test", {})
    # A win counts only against the model that is still in use.
    return promote or in_use is None or bool(test.get("takes_over") and test["against"] == in_use)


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
            f"Model {name} {waiting} is waiting; scoring uses {versions.promoted()}. "
            f"To switch: wayfolk models promote {name} {waiting}"
        )


def _read_losses(played: Stored) -> pl.DataFrame:
    """A row that one model cannot score at all counts against it."""
    losses = played.frame("losses")
    if losses.is_empty():
        return losses
    losses = losses.select(pl.col("champion", "challenger").cast(pl.Float64).fill_nan(None))
    return losses.filter(pl.any_horizontal(pl.all().is_not_null())).fill_null(float("inf"))
