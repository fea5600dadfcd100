"""The generated people whom every example is about."""

import numpy as np
import polars as pl

SURNAMES = (
    "Wang Li Zhang Liu Chen Yang Huang Zhao Wu Zhou Xu Sun Ma Zhu Hu Guo He Gao Lin Luo Zheng "
    "Liang Xie Song Tang Han Feng Deng Cao Peng Zeng Xiao Tian Dong Pan Yuan Cai Jiang Yu Du"
)
ORIGINS = "Zhejiang Jiangsu Anhui Jiangxi Henan Sichuan Hubei Hunan Fujian Shandong"
HANDSETS = "Huawei Apple Xiaomi Oppo Vivo Honor Samsung"
# Each member's generation: 0 the head's, 1 their children's, -1 their parents'.
HOUSEHOLDS = {
    (0,): 0.30,
    (0, 0): 0.25,
    (0, 1): 0.05,
    (0, 0, 1): 0.22,
    (0, 0, 1, 1): 0.11,
    (0, 0, 1, -1): 0.07,
}


def draw_by_rank(rng: np.random.Generator, values: list[str], count: int) -> pl.Series:
    """Draw values whose chances fall with their rank, as names and brands do."""
    weights = 1 / (np.arange(len(values)) + 3)
    return pl.Series(values).gather(rng.choice(len(values), count, p=weights / weights.sum()))


def generate_people(count: int, seed: int) -> pl.DataFrame:
    """Return `count` people in households, in household order.

    Columns: `person` (0 to count - 1), `msisdn` (a Chinese mobile number, the raw id),
    `household`, `generation`, `sex`, `age`, `surname`, `origin`, `wealth` (a standard normal
    that no export shows), `monthly_bill` and `handset`.
    """
    rng = np.random.default_rng(seed)
    shapes = pl.Series([list(shape) for shape in HOUSEHOLDS])
    members = shapes.gather(rng.choice(len(shapes), count, p=list(HOUSEHOLDS.values())))
    household = np.repeat(np.arange(count), members.list.len().to_numpy())[:count]
    generation = members.explode().to_numpy()[:count]
    position = np.arange(count) - np.searchsorted(household, household)

    head_age = np.where(
        members.list.max().to_numpy() == 1, rng.integers(33, 58, count), rng.integers(20, 72, count)
    )
    age = head_age[household] - 27 * generation + rng.integers(-3, 4, count)
    is_partner = (position == 1) & (generation == 0)
    is_male = rng.random(count) < 0.5
    is_male = np.where(is_partner, ~np.roll(is_male, 1), is_male)
    surnames = draw_by_rank(rng, SURNAMES.split(), 2 * count)
    wealth = 0.8 * rng.normal(size=count)[household] + 0.6 * rng.normal(size=count)
    handsets = HANDSETS.split()
    numbers = 13_500_000_000 + rng.choice(500_000_000, count, replace=False)
    return pl.DataFrame(
        {
            "person": np.arange(count),
            "msisdn": pl.Series(numbers).cast(pl.String),
            "household": household,
            "generation": generation,
            "sex": np.where(is_male, "M", "F"),
            "age": age.clip(1, 95),
            "surname": surnames.gather(household + count * is_partner),
            "origin": draw_by_rank(rng, ORIGINS.split(), count).gather(household),
            "wealth": wealth,
            "monthly_bill": np.exp(4.2 + 0.4 * wealth + 0.3 * rng.normal(size=count)).round(2),
            "handset": np.where(
                wealth + rng.normal(size=count) > 1.8,
                "Apple",
                draw_by_rank(rng, handsets, count).to_numpy().astype(str),
            ),
        }
    )
