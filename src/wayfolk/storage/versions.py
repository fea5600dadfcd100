"""Model versions, and which of them is in use."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from wayfolk.errors import InputError
from wayfolk.migrations.records import upgrade_record
from wayfolk.storage.workspace import FORMAT, read_record, workspace
from wayfolk.storage.writing import is_intact, move, scratch, write_json


@dataclass(frozen=True)
class Versions:
    """The versions of one model: `v1`, `v2` and so on."""

    name: str

    @property
    def folder(self) -> Path:
        return workspace() / "models" / self.name

    def lock(self) -> FileLock:
        """Held while a version is added or promoted."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock", is_singleton=True)

    def all(self) -> list[str]:
        """Oldest first."""
        names = [path.name for path in self.folder.glob("v*") if re.fullmatch(r"v\d+", path.name)]
        return sorted(names, key=_number)

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """A hidden folder with the next version's name. It is gone unless the block `add`s it."""
        with self.lock(), scratch(self.folder) as partial:
            yield partial / f"v{max(map(_number, self.all()), default=0) + 1}"

    def add(self, draft: Path) -> None:
        move(draft, self.folder / draft.name)

    def promoted(self) -> str | None:
        """The version that scoring uses."""
        return next(reversed(self._promotions()), None)

    def waiting(self) -> str | None:
        """The newest version, if it is newer than the one in use."""
        newest = next(reversed(self.all()), None)
        return newest if newest != self.promoted() else None

    def states(self) -> dict[str, str]:
        """Each version, oldest first, with "in use", "waiting" or nothing."""
        states = {self.waiting(): "waiting", self.promoted(): "in use"}
        return {version: states.get(version, "") for version in self.all()}

    def require(self) -> None:
        """Stop if no model has this name."""
        if not self.all():
            others = f" It holds: {', '.join(model_names())}." if model_names() else ""
            raise InputError(
                f"There is no model '{self.name}' in {workspace()}.{others} "
                "Train it with: wayfolk run JOB"
            )

    def find(self, version: str | None = None) -> str:
        """`3` or `v3` as `v3`; with no version, the promoted one."""
        self.require()
        found = "v" + str(version).removeprefix("v") if version else self.promoted()
        if found is None or found not in self.all():
            wanted = f"version {version}" if version else "version in use"
            newest = self.all()[-1]
            if not version and (leaks := self.record(newest)["metrics"].get("leaks")):
                raise InputError(
                    f"The model '{self.name}' has no version in use, since {newest} has a likely "
                    f"leak: '{leaks[0]}' alone nearly gives the label. List it under `ignore` and "
                    f"train again; or, if it is known in time:  wayfolk models promote {self.name}"
                )
            raise InputError(
                f"The model '{self.name}' has no {wanted}. It has: {', '.join(self.all())}."
            )
        return found

    def record(self, version: str) -> dict[str, Any]:
        """A version's flow, job, date, data fingerprint, columns and metrics."""
        path = self.folder / version / "version.json"
        return upgrade_record(read_record(path, f"Model {self.name} {version}"))

    def verify(self, version: str) -> Path:
        """A version's folder, if it is whole and of a format that this release reads."""
        self.record(version)
        folder = self.folder / version
        if not is_intact(folder):
            raise InputError(
                f"Model {self.name} {version} is damaged: a file in {folder} has changed. "
                "Restore it, pick another with `wayfolk models`, or train again."
            )
        return folder

    def promote(self, version: str) -> None:
        version = self.find(version)
        self.verify(version)
        with self.lock():
            if version != self.promoted():
                self._write_promotions([*self._promotions(), version])

    def roll_back(self) -> str:
        """Go back to the version that was in use before this one, and return it."""
        self.find()
        with self.lock():
            earlier = self._promotions()[:-1]
            if not earlier:
                raise InputError(f"No other version of '{self.name}' was ever in use.")
            self.verify(self.find(earlier[-1]))
            self._write_promotions(earlier)
        return earlier[-1]

    def _promotions(self) -> list[str]:
        path = self.folder / "promoted.json"
        return read_record(path, f"Model {self.name}")["promotions"] if path.exists() else []

    def _write_promotions(self, promotions: list[str]) -> None:
        write_json(self.folder / "promoted.json", {"format": FORMAT, "promotions": promotions})


def model_names() -> list[str]:
    """Every model in the workspace."""
    return sorted({path.parents[1].name for path in workspace().glob("models/*/v*/version.json")})


def _number(version: str) -> int:
    return int(version[1:])
