"""The files that a path stands for, on disk or in S3."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import S3, is_in_s3, spell_path
from wayfolk.storage.masking import mask_path
from wayfolk.tasks.ingest import paths, s3


@dataclass(frozen=True)
class File:
    """A file on disk, or an object in S3."""

    path: Path
    listed: s3.S3Object | None = None

    @property
    def size(self) -> int:
        """Bytes, as stored."""
        return self.listed.size if self.listed else self.path.stat().st_size

    @property
    def written(self) -> float:
        """When it arrived or last changed, in seconds since 1970."""
        return self.listed.written if self.listed else self.path.stat().st_ctime

    @contextmanager
    def open(self, shown: str) -> Iterator[IO[bytes]]:
        """Its bytes, as stored. Errors call it `shown`."""
        try:
            file = s3.open_object(self.listed, shown) if self.listed else self.path.open("rb")
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"{shown}: {error.strerror}. Check the path and its rights.") from None
        with file:
            yield file


def list_files(path: Path) -> list[File]:
    """The data in a file, a folder or a glob, in the order of their paths."""
    if not is_in_s3(path) and path.is_file():
        return [File(path)]
    found = _list_objects(path) if is_in_s3(path) else _list_on_disk(path)
    files = (file for file in found if paths.stands_for(path, file.path))
    return sorted(files, key=lambda file: file.path)


def show_path(path: Path) -> str:
    """An input's `path` as a message may give it."""
    return mask_path(spell_path(path))


def _list_objects(path: Path) -> list[File]:
    bucket, _, prefix = paths.find_prefix(path).removeprefix(f"{S3}/").partition("/")
    objects = s3.list_objects(bucket, prefix, show_path(path))
    files = [File(Path(f"{S3}/{bucket}/{listed.key}"), listed) for listed in objects]
    folders = {file.path.parent for file in files}  # some tools store an object for each
    return [file for file in files if file.size or file.path not in folders]


def _list_on_disk(path: Path) -> list[File]:
    literal = Path(str(path).replace("[", "[[]"))  # a folder's name may hold brackets
    found = _glob(literal) or (_glob(path) if literal != path else [])
    if paths.takes_folders(path):
        folders = [glob.escape(str(one)) for one in found if one.is_dir()]
        found += [one for folder in folders for one in _search(f"{folder}/**")]
    return [File(one) for one in set(found) if one.is_file()]


def _glob(path: Path) -> list[Path]:
    return _search(paths.as_glob(path))


def _search(pattern: str) -> list[Path]:
    return list(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
