"""What the workspace notes about each job, so that erasure and retention need no job file."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from filelock import FileLock
from pydantic import BaseModel

from wayfolk.storage.workspace import FORMAT, read_record, workspace
from wayfolk.storage.writing import write_json

Spelling = tuple[str | None, bool]  # a job's `region` and `case_sensitive_ids`


class Holdings(BaseModel):
    """The tables that a job has read, and how long they may be kept."""

    retention_days: int | None = None
    tables: dict[str, date] = {}  # a folder's name: the day from which its age is counted


class Ledger(BaseModel):
    """The content of ledger.json."""

    format: int = FORMAT
    jobs: dict[str, Holdings] = {}
    spellings: list[Spelling] = []  # every way in which a job has spelt ids
    forgotten_as: list[Spelling] = []  # those in which the erasures of format 1 were made

    def note_spelling(self, spelling: Spelling) -> None:
        if spelling not in self.spellings:
            self.spellings.append(spelling)


@contextmanager
def open_ledger() -> Iterator[Ledger]:
    """The ledger, to read and change. Changes are kept if the block succeeds."""
    path = workspace() / "ledger.json"
    with FileLock(workspace() / ".ledger.lock"):
        before = (
            Ledger(**read_record(path, "The workspace's ledger")) if path.exists() else Ledger()
        )
        ledger = before.model_copy(deep=True)
        yield ledger
        if ledger != before:
            write_json(path, ledger)
