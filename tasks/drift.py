"""How far the people who are scored differ from those whom the model was trained on."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtri

from wayfolk.frames import list_commonest
from wayfolk.schemas import ID_COLUMNS
from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Notes, Result, Scores
from wayfolk.tasks.runs import Version

BINS = 10
MAX_CATEGORIES = 50
DRIFTED = 0.25  # the customary limit of the population stability index
FALSE_ALARMS = 0.001  # for each input
SHOWN = 15

Profile = dict[str, Any]  # `edges` or `categories`, and `counts` with the empty cells last


def profile_inputs(scores: Scores | None) -> dict[str, Profile]:
    """How each main input is spread, for a model version to keep."""
    profiles = {}
    for name, values in _read_main_inputs(scores).items():
        bins = _choose_bins(values)
        profiles[name] = bins | {"counts": _count(values, bins).tolist()}
    return profiles


@cached_task(version=2)
def measure_drift(scores: Scores | None, version: Version) -> Result:
    """Set each main input against training, by the population stability index."""
    profiles = version.profiles
    drift = {
        name: _compare(np.array(profiles[name]["counts"]), _count(values, profiles[name]))
        for name, values in _read_main_inputs(scores).items()
        if name in profiles and len(values) >= MIN_GROUP
    }
    if not drift:
        return Result(notes=Notes(metrics={"drift": {}}))
    drift = dict(sorted(drift.items(), key=lambda item: (-item[1]["psi"], item[0])))
    drifted = [name for name, one in drift.items() if one["has_drifted"]]
    rows = [
        {"Input": name, "Stability index": one["psi"], "Drifted": one["has_drifted"]}
        for name, one in list(drift.items())[:SHOWN]
    ]
    text = (
        f"{len(drifted) or 'None'} of the {len(drift)} main inputs drifted. The index "
        f"is 0 when an input is spread as in training. Over {DRIFTED} it has drifted, unless there "
        "are so few people that chance could do that."
    )
    more = f" and {len(drifted) - 5} more" if drifted[5:] else ""
    alert = (
        "The data has drifted: these people differ from those whom the model learnt from, in "
        f"{', '.join(drifted[:5])}{more}. It may do worse on them than in its test. Check the "
        "export; if it is right, train again."
    )
    section = blocks.section(
        "Drift against training", text, blocks.table(rows), whose=blocks.SCORED
    )
    notes = Notes(alerts=[alert] if drifted else [], sections=[section], metrics={"drift": drift})
    return Result(notes=notes)


def _read_main_inputs(scores: Scores | None) -> dict[str, pl.Series]:
    rows = scores.main_inputs if scores else None
    return {} if rows is None else rows.drop(ID_COLUMNS, strict=False).collect().to_dict()


def _choose_bins(values: pl.Series) -> Profile:
    """Bins that training fills evenly. No rare category or extreme value is named in them."""
    if not values.dtype.is_numeric():
        return {"categories": list_commonest(values, MIN_GROUP, MAX_CATEGORIES)}
    numbers = _as_numbers(values)
    numbers = numbers[np.isfinite(numbers)]
    bins = min(BINS, len(numbers) // MIN_GROUP)
    cuts = np.arange(1, bins) / max(bins, 1)
    return {"edges": np.unique(np.quantile(numbers, cuts)).tolist() if bins else []}


def _count(values: pl.Series, bins: Profile) -> np.ndarray:
    if "edges" in bins:
        # A bin ends at its edge, so that the many zeros of a count have one to themselves.
        numbers, empty = _as_numbers(values), len(bins["edges"]) + 1
        found = np.where(np.isfinite(numbers), np.searchsorted(bins["edges"], numbers), empty)
    else:
        known, empty = pl.Enum(bins["categories"]), len(bins["categories"]) + 1
        codes = values.cast(pl.String).cast(known, strict=False).to_physical().fill_null(empty - 1)
        found = np.where(values.is_null().to_numpy(), empty, codes.to_numpy())
    return np.bincount(found, minlength=empty + 1)


def _as_numbers(values: pl.Series) -> np.ndarray:
    return values.cast(pl.Float64, strict=False).to_numpy()


def _compare(trained: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
    is_used = trained + scored > 0
    then, now = ((c[is_used] + 0.5) / (c[is_used] + 0.5).sum() for c in (trained, scored))
    psi = float((now - then) @ np.log(now / then))
    # Without drift, psi / (1/n + 1/m) follows a chi-squared law.
    scale = 1 / max(trained.sum(), 1) + 1 / scored.sum()
    by_chance = scale * chdtri(max(is_used.sum() - 1, 1), FALSE_ALARMS)
    return {"psi": psi, "has_drifted": bool(psi > max(DRIFTED, by_chance))}
