"""The user's folder for a run's output, in which only what a run wrote is ever replaced."""

import filecmp
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import filterfalse
from pathlib import Path

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import is_in_s3
from wayfolk.jobs.job import Job
from wayfolk.registry import job_class
from wayfolk.storage.history import PastRun, list_runs, lock_folder
from wayfolk.storage.interruption import stop_if_interrupted
from wayfolk.storage.retention import delete
from wayfolk.storage.writing import PARTIAL, checksum, move, read_json, scratch, write_json
from wayfolk.tasks.ingest.paths import as_glob, takes_folders
from wayfolk.tasks.ingest.sources import fill_date, find_day
from wayfolk.tasks.node import announce
from wayfolk.tasks.runs import Run

MANIFEST = ".wayfolk.json"  # the name and checksum of each file that a run left in the folder
REVEALED = ("scores", "ties", "to_label")
_REVEALED_WITHOUT_MANIFEST = ("scores", "ties")
HAND_OVER_S = 1800  # the longest that a run is taken to need from its own folder to `out`
COPYING_S = 2


def check_out_files(run: Run) -> None:
    """Before the work is done, refuse an `out` in which the run would replace what is not ours."""
    if run.out:
        out = Path(fill_date(run.out, run.day))
        names = _name_output(type(run.job), run.kind, run.job.output.format)
        with lock_folder(out):
            _claim(run, out, [n for n in names if run.job.has_model or "scores" not in n])


@contextmanager
def filling(run: Run, out: Path) -> Iterator[Path]:
    """Write into the folder that this yields. Its files then replace all earlier output."""
    with lock_folder(out):
        delete(out.glob(PARTIAL))  # a killed run's, which may hold real ids
        with scratch(out) as partial:
            partial.mkdir()
            yield partial
            new = {file.name: checksum(file) for file in partial.iterdir()}
            old = _claim(run, out, new)
            stop_if_interrupted()
            # Both are ours meanwhile, so a run that is killed here does not block the next.
            write_json(out / MANIFEST, [*old.items(), *new.items()])
            delete(out / name for name in old.keys() - new.keys())
            for name in new:
                move(partial / name, out / name)
            write_json(out / MANIFEST, list(new.items()))
    for file in out.glob("scores.*"):
        if file.name not in new:
            announce(f"{file} is not of this run. It is yours or you changed it, so it stays.")


def _name_output(job: type[Job], kind: str, format_: str) -> list[str]:
    scores = [] if kind == "evaluate" else [f"scores.{format_}"]
    further = job.further_output.get(kind, ())
    return ["report.html", "metrics.json", "quality.json", *scores, *further]


def _claim(run: Run, out: Path, names: Collection[str]) -> dict[str, int]:
    """The checksums of the earlier output in `out`, once it is sure that `names` may be written."""
    for file in (out / name for name in names):
        if path := _find_reader(run, file):
            raise InputError(
                f"{file}: the run would write this file, and the job reads it as an input "
                f"({path}). Choose another --out, or `schedule.out`."
            )
    ours = {file.name: checksum(file) for file in _list_ours(out) if not _find_reader(run, file)}
    for file in (out / name for name in names if name not in ours):
        if os.path.lexists(file):
            raise InputError(
                f"{file}: the run would replace this file, which Wayfolk did not write or which "
                "has changed since. Move it, or choose another --out."
            )
    return ours


def _list_ours(out: Path) -> list[Path]:
    """The files that are still as a run wrote them, or as `forget` left them in the workspace."""
    files = [file for file in out.glob("*") if file.is_file() and not file.is_symlink()]
    runs = (run for run in list_runs() if run.record["out"] == str(out)) if files else ()
    try:
        listed = {(name, value) for name, value in read_json(out / MANIFEST)}
    except (FileNotFoundError, ValueError, TypeError):
        return list({file for run in runs for file in files if _was_left_by(run, file)})
    files = [file for file in files if file.name in dict(listed)]
    changed = {file for file in files if (file.name, checksum(file)) not in listed}
    if changed:
        changed -= {file for run in runs for file in changed if _is_copy(file, run)}
    return [file for file in files if file not in changed]


def _was_left_by(run: PastRun, file: Path) -> bool:
    """With no manifest, as under 0.1.0: a copy of the run's own file, or else one of its time."""
    record, own, metrics = run.record, run.folder / file.name, file.with_name("metrics.json")
    format_ = record["job"]["output"]["format"]
    if file.name not in _name_output(job_class(record["flow"]), record["kind"], format_):
        return False
    began, written = (run.folder / "run.json").stat().st_mtime, file.stat().st_mtime
    ended = min(metrics.stat().st_mtime, began + HAND_OVER_S) if metrics.exists() else 0
    if record["reveal"] and file.stem in _REVEALED_WITHOUT_MANIFEST:
        return began <= written <= ended  # these came first, and the rest in any order
    # The run's own file may have expired since, or had people erased from it.
    is_comparable = own.exists() and own.stat().st_mtime <= written
    return _is_copy(file, run) or (not is_comparable and began <= written <= ended + COPYING_S)


def _is_copy(file: Path, run: PastRun) -> bool:
    own = run.folder / file.name
    return own.exists() and filecmp.cmp(own, file, shallow=False)


def _find_reader(run: Run, file: Path) -> Path | None:
    """The input that reads this file, or would on some day if it were there."""
    for path in filterfalse(is_in_s3, run.input_paths):
        pattern = Path(as_glob(path.resolve())).parts
        if _matches(file.parts, pattern) or (
            takes_folders(path) and _matches(file.parts, (*pattern, "**"))
        ):
            return path
        if file.exists() and file in (one.path.resolve() for one in find_day(path, run.day)):
            return path  # through a link
    return None


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """As `glob` matches, but for a file that need not exist."""
    if pattern[:1] == ("**",):
        return any(_matches(parts[k:], pattern[1:]) for k in range(len(parts) + 1))
    if not parts or not pattern:
        return parts == pattern
    is_alike = parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])
    return is_alike and _matches(parts[1:], pattern[1:])
