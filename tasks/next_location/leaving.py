"""The test of the leaving time, on the visits that were held out from the next-place model."""

import numpy as np

from wayfolk.models.next_location.departure import DepartureModel, guess_own_median
from wayfolk.models.next_location.histories import TRAINING_SHARE
from wayfolk.models.next_location.spells import Spells
from wayfolk.tasks import metrics
from wayfolk.tasks.next_location.accuracy import MIN_MOVES, MIN_PEOPLE
from wayfolk.tasks.next_location.screening import Screened
from wayfolk.tasks.next_location.training import MOST_QUERIES
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Notes, Verdict

OURS, OWN_MEDIAN = "Wayfolk", "The person's own median"
_TYPICAL, _MEAN, _COVERED = "median error, hours", "mean error, hours", "within the interval"


@cached_task(version=1, libraries=["lightgbm"])
def evaluate_leaving(screened: Screened, seed: int) -> Verdict:
    """Learn from each person's first four fifths of spells, and ask as each later one begins."""
    spells = Spells.of(screened.visits.collect())
    number = np.arange(len(spells.first)) - spells.first
    cuts = np.maximum(np.bincount(spells.first)[spells.first] * TRAINING_SHARE, 1).astype(int)
    later = np.flatnonzero((number >= cuts) & (spells.is_timed == 1))
    asked = np.sort(np.random.default_rng(seed).permutation(later)[:MOST_QUERIES])
    # The last spell before the cut may end only when a held-out one begins.
    model = DepartureModel(seed=seed).fit(spells, number < cuts - 1)
    low, median, high = model.predict(spells, spells.ask_on_arrival(asked)).T
    if np.isfinite(median).sum() < MIN_MOVES:
        doubt = "There were too few moves to test the times at which people are said to leave."
        return Verdict(notes=Notes(doubts=[doubt], metrics={"leaving_time": {}}))
    waits_s = spells.left_s[asked] - spells.arrived_s[asked]
    measured = {
        name: {_TYPICAL: _median(errors_h), _MEAN: metrics.mean(errors_h)}
        for name, guess_s in ((OURS, median), (OWN_MEDIAN, guess_own_median(spells, asked)))
        for errors_h in [np.abs(guess_s - waits_s) / 3600]
    }
    measured[OURS][_COVERED] = metrics.mean((low <= waits_s) & (waits_s <= high))
    people = spells.first[asked]
    groups = people if len(np.unique(people)) >= MIN_PEOPLE else None
    return Verdict(notes=_describe(metrics.compare(measured, len(asked), groups, seed), len(asked)))


def _median(values: np.ndarray) -> metrics.Metric:
    order = np.argsort(values)

    def metric(weights: np.ndarray) -> float:
        below = weights[order].cumsum()
        return float(values[order[np.searchsorted(below, below[-1] / 2)]])

    return metric


def _describe(comparison: dict, count: int) -> Notes:
    ours, theirs = (_spell_hours(comparison[name][_TYPICAL]["value"]) for name in comparison)
    standing = metrics.find_standing(comparison, _TYPICAL, [OWN_MEDIAN], higher_is_better=False)[1]
    covered = comparison[OURS][_COVERED]
    section = blocks.section(
        "When they leave",
        f"Asked as each of {count:,} visits began, each person's last fifth. A person leaves when "
        "their stay ends, or for a visit with no end when the next one begins elsewhere. Half of "
        "the errors are under the median. The mean is mostly that of a few long silences, if there "
        "are any. The interval is meant to hold 80%.",
        blocks.comparison_table(comparison),
        whose=blocks.TESTED,
    )
    return Notes(
        f"Half of its leaving times were right to within {ours}, which {standing} going by how "
        f"long the person usually stays ({theirs}).",
        blocks.figures(
            blocks.TESTED,
            blocks.figure("Typical error of the leaving time", ours, "half are nearer than this"),
            blocks.interval_figure("Left within the predicted range", covered, "{:.0%}"),
        ),
        sections=[section],
        metrics={"leaving_time": comparison},
    )


def _spell_hours(hours: float) -> str:
    return f"{hours:.1f} h" if hours >= 1.5 else f"{60 * hours:.{int(hours < 0.25)}f} min"
