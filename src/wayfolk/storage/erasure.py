"""Finding and removing pseudonyms in Parquet and CSV files, whichever columns hold them."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.tables import ROW_GROUP
from wayfolk.storage.writing import replacing

PEER = "peer"  # the caller's record stays, as it does when a peer has opted out


class Eraser:
    """Erases a set of pseudonyms. `found` holds those that it has come across."""

    def __init__(self, pseudonyms: pl.Series) -> None:
        self.pseudonyms = pseudonyms.unique()
        self.found = pseudonyms.clear()

    def find(self, files: Iterable[Path]) -> list[Path]:
        """The files that hold any of the pseudonyms."""
        return [file for file in files if self._search(file)]

    def erase(self, files: Iterable[Path]) -> None:
        """Write each file again without the rows that name them."""
        for file in files:
            rows = _scan(file)
            names = _list_text_columns(rows)
            named = [self._is_listed(name) for name in names if name != PEER]
            rows = rows.remove(pl.any_horizontal(named)) if named else rows
            if PEER in names:
                rows = rows.with_columns(pl.when(~self._is_listed(PEER)).then(PEER))
            with replacing(file) as partial:
                if file.suffix == ".csv":
                    rows.sink_csv(partial)
                else:
                    rows.sink_parquet(partial, compression="lz4", row_group_size=ROW_GROUP)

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
