"""Telling joined lists from names that hold a comma, and splitting the lists.

A frame here has two columns: whose the cell is (a person or an app), and the cell.
"""

import polars as pl

from wayfolk.sensitive import MIN_GROUP

USUAL_SEPARATORS = ",;|，；、"
SEPARATORS = USUAL_SEPARATORS + "#^~\t\n\x01\x02"
DOUBTFUL_SEPARATORS = "/:+& "  # more often part of a name
_OWNER, _CELL = pl.nth(0), pl.nth(1)


def find_separators(rows: pl.DataFrame, names: pl.Series, trained: str = "") -> str:
    """The characters that join lists in this column. `names` are known to be single items."""
    found, rows = trained, split_lists(rows, trained, names)
    cells = rows.to_series(1)
    for mark in sorted(SEPARATORS, key=lambda mark: -cells.str.contains(mark, literal=True).sum()):
        if _joins_lists(rows, mark, names):
            found, rows = found + mark, split_lists(rows, mark, names)
    return found or next((m for m in DOUBTFUL_SEPARATORS if _joins_lists(rows, m, names)), "")


def split_lists(rows: pl.DataFrame, separators: str, names: pl.Series) -> pl.DataFrame:
    """A row for each item. One that is in quotes, or is one of `names`, stays whole."""
    column = rows.columns[1]
    cell = pl.col(column)
    rows = rows.with_columns(_tidy(rows[column], names, r"^[\[{](.*)[\]}]$|^'([^']*)'$", ""))
    if separators:
        marks = "".join(rf"\x{{{ord(mark):x}}}" for mark in separators)
        whole = names.filter(names.str.contains(f"[{marks}]"))
        whole = whole.gather(whole.str.len_bytes().arg_sort(descending=True))
        fences = {name: f"\x1e{name}\x1e" for name in whole}
        fenced = cell.str.replace_many(fences, leftmost=True) if fences else cell
        item = rf"""\s*("[^"]*"|'[^']*') *([{marks}]|$)|(\x1e[^\x1e]*\x1e|[^{marks}])+"""
        rows = rows.with_columns(fenced.str.extract_all(item)).explode(column, empty_as_null=True)
    items = _tidy(rows[column], names, r"""^"(.*)"$|^'(.*)'$|^(\d+)\.0$""", separators)
    return rows.with_columns(items.replace("", None))


def _tidy(cells: pl.Series, names: pl.Series, wrapping: str, separators: str) -> pl.Series:
    """Spell each cell as `names` do, which were read as keys; or else take off its wrapping."""
    written = cells.drop_nulls().unique()
    text = written.str.replace_all("\x1e", "", literal=True).str.strip_chars(separators + " ")
    as_key = text.str.normalize("NFKC").str.replace_all(r"\s\s+|[\t\n]", " ")
    bare = text.str.replace(f"(?s){wrapping}", "${1}${2}${3}")
    tidy = as_key.zip_with(as_key.is_in(names.implode()), bare)
    return cells.replace_strict(written, tidy, default=None, return_dtype=pl.String)


def _joins_lists(rows: pl.DataFrame, mark: str, names: pl.Series) -> bool:
    """The items of lists also come alone, or in other company. The pieces of a name do not."""
    rows = rows.select(owner=_OWNER, cell=_CELL).drop_nulls()
    cell, item = pl.col("cell"), pl.col("item")
    marked = rows.filter(cell.str.contains(mark, literal=True), ~cell.is_in(names.implode()))
    if marked.is_empty():
        return False
    marked, rows = marked.unique(), rows.unique()
    lists = marked.select(cell.unique()).select(pl.row_index("list"), item=cell)
    items = split_lists(lists, mark, names).drop_nulls().unique()
    is_alone = item.is_in(pl.concat([names, rows["cell"]]).implode())
    shares = items.select(alone=is_alone.mean(), met=(is_alone | item.is_duplicated()).mean())
    alone, met = shares.fill_null(0).row(0)
    owners = rows["owner"].n_unique()
    is_usual = len(marked) > len(rows) / 2
    is_personal = owners >= MIN_GROUP and marked["cell"].is_unique().sum() > len(marked) / 2
    if mark in DOUBTFUL_SEPARATORS:
        is_one_each = owners >= MIN_GROUP and len(rows) < 1.5 * owners
        return is_usual and (is_personal or is_one_each) and met > 0.75
    return alone > 0.5 or (is_usual and met > (0.25 if is_personal else 0.75))
