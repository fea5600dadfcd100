"""The example for `cotraining`: an app store's export, with four attributes for few people."""

from pathlib import Path
from typing import Any

from wayfolk.examples.apps import write_app_files

FEWEST_LABELS = 60


def write_example(folder: Path, people: int = 2000, days: int = 7, seed: int = 0) -> dict[str, Any]:
    """Write the raw files, and return the job. A tenth of the people have labels."""
    targets, labelled = ["sex", "age", "education", "occupation"], max(0.1, FEWEST_LABELS / people)
    return {
        "flow": "cotraining",
        "name": "cotraining",
        "targets": targets,
        "bands": {"age": [23, 30, 40, 50]},
        "inputs": write_app_files(folder, people, days, seed, targets, labelled),
    }
