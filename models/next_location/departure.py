"""When a person moves on: the median wait, and an interval that holds it four times in five."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from wayfolk.models.boosting import boosting_settings
from wayfolk.models.next_location.spells import (
    LEVELS,
    OWN_MEDIAN,
    OWN_QUANTILES,
    Moments,
    Spells,
    describe_moments,
)
from wayfolk.models.next_location.tallies import HOUR_S
from wayfolk.models.parallel import in_batches, in_threads

_FEWEST = 200  # with fewer moments, trees learn nothing that the person's own spells do not say
_CALIBRATING = 0.2  # the share of each person's spells, the last, that sets the interval's width
_UNIT_S = 30  # waits are learnt as log(1 + wait / this)
_BATCH = 20_000


@dataclass(eq=False, repr=False)
class DepartureModel(BaseEstimator):
    """Boosted trees for each quantile of the wait, from the person's own earlier spells.

    Trees are too sure of what they were grown on, so the interval's ends are learnt from earlier
    spells and then moved until a tenth of the later ones lie beyond each.
    """

    rounds: int = 150
    most_moments: int = 60_000
    seed: int = 0

    def fit(self, spells: Spells, is_known: np.ndarray | None = None) -> Self:
        """Learn from the spells that are timed, or those of them that `is_known` marks."""
        is_known = (spells.is_timed == 1) & (True if is_known is None else is_known)
        moments = self._draw_moments(spells, is_known)
        waits = np.log1p((spells.left_s[moments.spell] - moments.now_s) / _UNIT_S)
        features, first = _describe(spells, moments), spells.first[moments.spell]
        self.boosters_, self.shifts_ = [], np.zeros(len(LEVELS))
        self.usual_ = np.quantile(waits, LEVELS) if len(waits) else self.shifts_ + np.nan
        if len(waits) < _FEWEST:
            misses = waits[:, None] - self._guess(features)
            self.shifts_ = (
                np.quantile(misses, LEVELS, axis=0).diagonal().copy()
                if len(waits)
                else self.shifts_
            )
            return self
        known = np.bincount(spells.first, is_known)[first]
        is_late = moments.spell - first + 1 > (1 - _CALIBRATING) * known
        if min(is_late.sum(), (~is_late).sum()) < _FEWEST / 10:  # as where each has one spell
            is_late = np.arange(len(waits)) > (1 - _CALIBRATING) * len(waits)

        def grow(level: float) -> tuple[object, float]:
            import lightgbm

            is_median = level == 0.5
            rows = np.ones(len(waits), bool) if is_median else ~is_late
            settings = boosting_settings(
                self.seed,
                objective="quantile",
                alpha=level,
                learning_rate=0.06 if is_median else 0.1,
                num_leaves=int(np.clip(len(waits) // 600, 6, 31)),
                min_data_in_leaf=int(np.clip(len(waits) // 200, 20, 100)),
                feature_fraction=0.5,
                max_bin=63,
            )
            examples = lightgbm.Dataset(features[rows], waits[rows])
            booster = lightgbm.train(settings, examples, self.rounds // (1 if is_median else 2))
            if is_median:
                return booster, 0.0
            misses = waits[is_late] - booster.predict(features[is_late], num_threads=1)
            return booster, float(np.quantile(misses, level))

        boosters, shifts = zip(*in_threads(grow, LEVELS), strict=True)
        self.boosters_, self.shifts_ = list(boosters), np.array(shifts)
        return self

    def predict(self, spells: Spells, moments: Moments) -> np.ndarray:
        """The seconds to wait from each moment, a column for each of `LEVELS`. NaN if untaught."""

        def predict_batch(rows: slice) -> np.ndarray:
            return self._guess(describe_moments(spells, moments.take(rows)))

        waits = np.concatenate(in_batches(predict_batch, len(moments.spell), _BATCH)) + self.shifts_
        low, median, high = (_UNIT_S * np.expm1(waits.clip(0))).round().T
        return np.column_stack([np.minimum(low, median), median, np.maximum(high, median)])

    def _guess(self, features: np.ndarray) -> np.ndarray:
        """By the trees; without them, by the person's like spells, or else by everyone's."""
        if self.boosters_ and len(features):
            return np.column_stack([one.predict(features, num_threads=1) for one in self.boosters_])
        own = np.log1p(features[:, OWN_QUANTILES] * HOUR_S / _UNIT_S)
        return np.where(np.isnan(own), self.usual_, own)

    def _draw_moments(self, spells: Spells, is_known: np.ndarray) -> Moments:
        """Each arrival and repeat; and in spells with an end, moments at which they were under way.

        How long after arrival is drawn from other spells, so it tells nothing of this one's length.
        """
        rng, ended = np.random.default_rng(self.seed), np.flatnonzero(is_known)
        timed = np.tile(ended[spells.has_end[ended] == 1], 2)
        lengths_s = spells.left_s[timed] - spells.arrived_s[timed]
        so_far_s = (rng.permutation(lengths_s) * rng.random(len(timed))).astype(np.int64)
        under_way = Moments(timed, spells.arrived_s[timed] + so_far_s).take(so_far_s < lengths_s)
        repeats = spells.repeats.take(is_known[spells.repeats.spell])
        parts = spells.ask_on_arrival(ended), repeats, under_way
        moments = Moments(*map(np.concatenate, zip(*parts, strict=True)))
        moments = moments.take(moments.now_s <= spells.left_s[moments.spell])
        return moments.take(np.sort(rng.permutation(len(moments.spell))[: self.most_moments]))


def guess_own_median(spells: Spells, asked: np.ndarray) -> np.ndarray:
    """The baseline: the median seconds of the person's earlier spells. NaN where there is none."""
    return _describe(spells, spells.ask_on_arrival(asked))[:, OWN_MEDIAN] * HOUR_S


def _describe(spells: Spells, moments: Moments) -> np.ndarray:
    def describe(rows: slice) -> np.ndarray:
        return describe_moments(spells, moments.take(rows))

    return np.concatenate(in_batches(describe, len(moments.spell), _BATCH))
