"""The LightGBM settings that every boosted model shares."""

from typing import Any


def boosting_settings(seed: int = 0, threads: int = 1, **settings: Any) -> dict[str, Any]:
    """Quiet settings for `lightgbm.train` that give the same trees on every run."""
    shared = {"deterministic": True, "force_col_wise": True, "verbosity": -1}
    return {**shared, "seed": seed, "num_threads": threads, **settings}
