"""Small inputs for the estimators of 0.1.0 that `tests/stored_models/format-1` does not hold.

`format-1-estimators.tar.xz` has each one as that release stored it after fitting it on these, and
the answers that it then gave for them.
"""

import numpy as np
import polars as pl

STEP = np.arange(300)
PEOPLE = pl.DataFrame(
    {
        "bill": STEP * 37 % 101 + 1.0,
        "calls": STEP * 53 % 89 + 1.0,
        "plan": np.array(["gold", "basic", "youth"])[STEP % 3],
    }
)
LABELS = (PEOPLE["bill"] / PEOPLE["calls"] + STEP % 7 / 7 > 1.5).to_numpy().astype(int)
VISITS = pl.DataFrame(
    {
        "person_id": (STEP % 3).astype(str),
        "place_id": (STEP**2 % 11).astype(str),
        "start": (STEP * 3_600_000).astype("datetime64[ms]"),
    }
)
ENDS = np.array([[3 * k + a, 3 * k + b] for k in range(100) for a, b in [(0, 1), (0, 2), (1, 2)]])
TIES = {
    "bill": PEOPLE["bill"].to_numpy(),
    "same_surname": (PEOPLE["calls"] < 40).to_numpy(),
    "rule_score": np.sin(STEP),
}
