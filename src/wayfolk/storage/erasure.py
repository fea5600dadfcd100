"""Finding and removing pseudonyms in Parquet and CSV files, whichever columns hold them."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.writing import replacing


class Eraser:
    """Erases a set of pseudonyms. `found` holds those that it has come across."""

    def __init__(self, pseudonyms: pl.Series) -> None:
        self.pseudonyms = pseudonyms.unique()
        self.found = pseudonyms.clear()

    def find(self, files: Iterable[Path]) -> list[Path]:
        """The files that hold any of the pseudonyms."""
        return [file for file in files if self._search(file)]

    def erase(self, files: Iterable[Path]) -> bool:
        """Write the files again without the rows that name them, and say whether any did."""
        holding = self.find(files)
        for file in holding:
            rows = _scan(file)
            rows = rows.remove(pl.any_horizontal(map(self._is_listed, _list_text_columns(rows))))
            with replacing(file) as partial:
                if file.suffix == ".csv":
                    rows.sink_csv(partial)
                else:
                    rows.sink_parquet(partial, compression="lz4")
        return bool(holding)

    def _search(self, file: Path) -> bool:
        try:
            rows = _scan(file)
            hits = pl.collect_all(
                rows.filter(self._is_listed(name)).select(_text(name).unique())
                for name in _list_text_columns(rows)
            )
        except pl.exceptions.PolarsError:
            raise InputError(
                f"{file} is damaged, so it cannot be cleared. Delete or restore it, and run "
                "`wayfolk forget` again."
            ) from None
        self.found = pl.concat([self.found, *(hit.to_series() for hit in hits)]).unique()
        return any(map(len, hits))

    def _is_listed(self, name: str) -> pl.Expr:
        return _text(name).is_in(self.pseudonyms.implode()).fill_null(False)


def _text(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String)


def _scan(file: Path) -> pl.LazyFrame:
    if file.suffix == ".csv":
        return pl.scan_csv(file, infer_schema=False, glob=False)
    return pl.scan_parquet(file, glob=False)


def _list_text_columns(rows: pl.LazyFrame) -> list[str]:
    schema = rows.collect_schema()
    return [name for name, dtype in schema.items() if dtype in (pl.String, pl.Categorical)]
