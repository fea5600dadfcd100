"""The example for `demographics`: an app store's export, with sex and age for most people."""

from pathlib import Path
from typing import Any

from wayfolk.examples.apps import write_app_files


def write_example(folder: Path, people: int = 2000, days: int = 7, seed: int = 0) -> dict[str, Any]:
    """Write the raw files, and return the job."""
    targets = ["sex", "age"]
    return {
        "flow": "demographics",
        "name": "demographics",
        "targets": targets,
        "bands": {"age": [23, 30, 40, 50]},
        "inputs": write_app_files(folder, people, days, seed, targets, labelled=0.8),
    }
