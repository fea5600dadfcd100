"""Stores a model of each flow and method in today's format, with generated inputs and scores.

Run it once for a new format, as `PYTHONPATH=tests python tests/stored_models/write.py`. What a
release has stored here is never written again.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from small_examples import KEY, write_small_example

import wayfolk
from wayfolk.registry import FLOWS
from wayfolk.storage.workspace import FORMAT
from wayfolk.storage.writing import seal


def store_models(flow, folder):
    job, home = write_small_example(flow, folder), folder / "workspace"
    os.environ.update(WAYFOLK_HOME=str(home), WAYFOLK_KEY=KEY)
    for method in ("auto", "paper"):
        wayfolk.run(wayfolk.load_job(job, [f"method={method}"]))
    shutil.rmtree(home / "runs")
    for version in ("v1", "v2"):
        shutil.copyfile(wayfolk.score(job, model=version).scores, folder / f"{version}.csv")
    for area in ("tables", "derived", "runs"):
        shutil.rmtree(home / area)
    for record in home.glob("models/*/v*/version.json"):
        record.write_text(record.read_text().replace(str(folder), "/example"))
        seal(record.parent)


if __name__ == "__main__":
    archives = Path(__file__).parent / f"format-{FORMAT}"
    archives.mkdir(exist_ok=True)
    for flow in sys.argv[1:] or FLOWS:
        with tempfile.TemporaryDirectory() as scratch:
            store_models(flow, Path(scratch))
            with tarfile.open(archives / f"{flow}.tar.xz", "x:xz") as archive:
                archive.add(scratch, ".")
