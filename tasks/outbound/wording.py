"""Features in the user's own spelling. A model knows text in lower case only."""

import polars as pl

from wayfolk.storage.tables import Spellings, Tables
from wayfolk.tasks.outbound.planning import Plan

_NUMBER = pl.first().cast(pl.Float64)
_ROUNDED = (
    pl.when(_NUMBER.abs() >= 1)
    .then(_NUMBER.round(2))
    .otherwise(_NUMBER.round_sig_figs(3))
    .cast(pl.String)
    .str.strip_suffix(".0")
)


class Wording:
    """The words for a plan's features and their values, for the report and the reasons."""

    def __init__(self, plan: Plan, spelt: Spellings | None) -> None:
        self._written = spelt.recall("written", lambda: _list_written(spelt)) if spelt else {}
        self._columns = {one.name: one.column for one in plan.history.features}
        self.descriptions = plan.descriptions
        for one in plan.history.features:
            if written := self._written.get(one.column, {}).get(one.value):
                old, new = (f"{one.column} {value}" for value in (one.value, written))
                self.descriptions[one.name] = one.description.replace(old, new)

    def spell(self, values: pl.Series) -> pl.Series:
        """A feature's values as text."""
        if values.dtype.is_numeric():
            values = values.to_frame().select(_ROUNDED).to_series()
        elif written := self._written.get(self._columns.get(values.name, values.name)):
            values = values.replace(written)
        return values.fill_null("not given")


def _list_written(spelt: Spellings) -> dict[str | None, dict[str | None, str]]:
    """By column, each text as it was written, by its lower case."""
    texts = spelt.spellings.drop_nulls("text")
    texts = texts.select("column", pl.col("text").str.to_lowercase().alias("known"), "text")
    return {
        column: dict(rows.select("known", "text").rows())
        for (column,), rows in texts.partition_by("column", as_dict=True).items()
    }


def find_spellings(tables: Tables) -> Spellings | None:
    """All inputs with text share one table of spellings."""
    return next((table.spellings for table in tables.tables.values() if table.spellings), None)
