"""Who travels in the outbound example, and the signs that they and their look-alikes leave.

A trip's chance is a known function of what was recorded before its period, so the best AUC that
any model could reach is known too. A history of over three periods also has people who fall
quiet, travellers who go again, and signs in a shop and an app.
"""

import numpy as np
import polars as pl

from wayfolk.examples.city import DAY_S

HOSTS = {
    "visa": ["vfsglobal.cn", "ustraveldocs.com"],
    "flights": ["skyscanner.net", "airchina.com.cn", "ceair.com"],
    "hotels": ["booking.com", "agoda.com"],
    "currency": ["xe.com"],
    "translation": ["deepl.com", "fanyi.baidu.com"],
    "roaming": ["airalo.com"],
}
SERVICES = {
    "airline": ["95583", "95530"],
    "consulate": ["12308"],
    "agency": ["95010"],
    "bank": ["95566", "95588"],
}
KEY_CELLS = pl.DataFrame(
    {
        "LAC": 29_000,
        "CI": [10, 20, 30],
        "LONGITUDE": [120.434, 120.171, 120.205],
        "LATITUDE": [30.236, 30.232, 30.251],
        "category": ["airport", "entry-exit", "consulate"],
    }
)
# Signs in a period: of anyone, of a planner, a daydreamer, a travel agent, and one with kin abroad.
RATES = {
    "visa": (0.03, 1.2, 0.1, 6, 0.2),
    "flights": (0.2, 2.5, 1.5, 12, 0.5),
    "hotels": (0.3, 2.0, 3.0, 10, 0.2),
    "currency": (0.05, 0.7, 0.1, 1, 1.0),
    "translation": (0.4, 0.8, 0.6, 1, 1.5),
    "roaming": (0.01, 0.3, 0.02, 0.5, 0.05),
    "airline": (0.04, 0.5, 0.1, 5, 0.1),
    "consulate": (0.005, 0.3, 0.01, 2, 0.1),
    "agency": (0.03, 0.4, 0.3, 3, 0.03),
    "bank": (0.3, 0.6, 0.3, 0.5, 0.5),
    "abroad": (0.03, 0.6, 0.03, 2, 6),
    "enquiry": (0.02, 0.4, 0.05, 0.1, 0.1),
    "airport": (0.04, 0.1, 0.05, 1.5, 0.1),
    "entry-exit": (0.01, 0.3, 0.02, 0.8, 0.02),
}
SHOP_AND_APP_RATES = {
    "travel gear": (0.03, 0.5, 0.05, 0.1, 0.05),
    "roaming plans": (0.05, 0.9, 0.2, 0.3, 0.3),
}
SHORT_HISTORY = 3  # periods: one each for features, training's trips and the test's
ANYONE, PLANNER, DAYDREAMER, AGENT, HAS_KIN_ABROAD = range(5)


def draw_quiet_spells(rng: np.random.Generator, people: int, periods: int) -> np.ndarray:
    """By period and person, whether their phone lies unused. Some come back, and some never do."""
    is_quiet = np.zeros((periods, people), bool)
    if periods > SHORT_HISTORY:
        for k in range(1, periods):
            is_quiet[k] = rng.random(people) < np.where(is_quiet[k - 1], 0.75, 0.06)
    return is_quiet


def draw_travel(
    rng: np.random.Generator, people: pl.DataFrame, period: int, is_quiet: np.ndarray
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The signs, the trips and the true chances, over `is_quiet`'s periods of `period` days."""
    count, is_long = len(people), len(is_quiet) > SHORT_HISTORY
    by_sign = RATES | SHOP_AND_APP_RATES if is_long else RATES
    past_trips = np.zeros(count)
    habit = rng.choice(
        [ANYONE, DAYDREAMER, AGENT, HAS_KIN_ABROAD], count, p=[0.72, 0.17, 0.04, 0.07]
    )
    signs, trips, chances, chance = [], [], [], np.full(count, 0.1)
    for start in range(0, len(is_quiet) * period, period):
        leaving = np.flatnonzero(rng.random(count) < chance)
        left = _draw_seconds(rng, leaving, start, period)
        trips.append(left)
        past_trips[leaving] += 1
        plans = (habit != AGENT) & (
            rng.random(count) < 0.17 * np.exp(0.4 * people["wealth"].to_numpy())
        )
        rates = np.array(list(by_sign.values()))[:, np.where(plans, PLANNER, habit)]
        rates[:, is_quiet[start // period]] = 0
        counts = dict(zip(by_sign, rng.poisson(rates * rng.gamma(4, 0.25, count)), strict=True))
        drawn = pl.concat(
            _draw_seconds(rng, np.repeat(np.arange(count), of_sign), start, period).with_columns(
                sign=pl.lit(sign)
            )
            for sign, of_sign in counts.items()
        )
        # A traveller buys data on landing: a sign that must never reach the features of that trip.
        signs += [drawn, left.with_columns(pl.col("second") + 600, sign=pl.lit("roaming"))]
        last_week = drawn.filter(
            pl.col("sign") == "flights", pl.col("second") >= (start + period - 7) * DAY_S
        )
        logit = _log_odds(counts, np.bincount(last_week["person"], minlength=count), people)
        if is_long:
            logit += 0.7 * (counts["travel gear"] > 0) + 0.5 * (counts["roaming plans"] > 0)
            logit += 0.7 * np.minimum(past_trips, 3) - 0.5
        chance = 1 / (1 + np.exp(-logit))
        chances.append(
            pl.DataFrame({"person": np.arange(count), "day": start + period, "chance": chance})
        )
    return pl.concat(signs), pl.concat(trips), pl.concat(chances)


def _draw_seconds(
    rng: np.random.Generator, person: np.ndarray, start: int, period: int
) -> pl.DataFrame:
    day = start + rng.integers(period, size=len(person))
    return pl.DataFrame(
        {"person": person, "second": day * DAY_S + rng.integers(8 * 3600, 21 * 3600, len(person))}
    )


def _log_odds(
    counts: dict[str, np.ndarray], late_flights: np.ndarray, people: pl.DataFrame
) -> np.ndarray:
    seen = {sign: count > 0 for sign, count in counts.items()}
    is_trade = counts["flights"] + counts["hotels"] + counts["airline"] > 13
    intent = (
        0.8 * seen["visa"]
        + 1.3 * (seen["visa"] & seen["flights"])
        + 0.7 * np.log1p(late_flights)
        + 0.8 * (seen["hotels"] & seen["currency"])
        + 1.0 * seen["entry-exit"]
        + 0.7 * (seen["consulate"] | seen["enquiry"])
        + 0.7 * (seen["abroad"] & (counts["abroad"] < 3))
    )
    age, bill = people["age"].to_numpy(), people["monthly_bill"].to_numpy()
    return (
        -3.2 + np.where(is_trade, 0.3, intent) + 0.7 * (np.log(bill) - 4.2) - ((age - 38) / 35) ** 2
    )
