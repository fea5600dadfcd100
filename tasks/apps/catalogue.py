"""Which apps the inputs name, alone or in joined lists, their categories, and which are left out.

A frame of lists has two columns: whose the cell is (a person or an app), and the cell.
"""

import json

import polars as pl

from wayfolk.errors import InputError
from wayfolk.sensitive import MIN_GROUP, SUBJECTS, UNJUDGED, find_unjudged, is_named, is_sensitive

COLUMNS = {
    "installs": ["person_id", "app_id"],
    "usage": ["app_id"],
    "apps": ["app_id", "category"],
}
NO_NAMES = pl.Series("app_id", [], pl.String)
SAMPLE_ROWS, SAMPLE_BYTES = 200_000, 4_000_000  # some thousands of people, as rows or as lists
MOST_UNCATEGORISED = 0.2  # of the apps
UNCATEGORISED = "uncategorised apps"  # in `allow_sensitive`, it stands for them all
APP, CATEGORY = pl.col("app_id"), pl.col("category")

Samples = dict[str, pl.DataFrame]  # by input
USUAL_SEPARATORS = ",;|，；、"
SEPARATORS = USUAL_SEPARATORS + "#^~\t\n\x01\x02"
DOUBTFUL_SEPARATORS = "/:+& "  # more often part of a name
_OWNER, _CELL = pl.nth(0), pl.nth(1)


def take_sample(name: str, rows: pl.LazyFrame) -> pl.DataFrame:
    """The installs of the first people by pseudonym, or the distinct rows of another input."""
    rows = rows.select(COLUMNS[name]).drop_nulls()
    if name != "installs":
        return rows.unique().collect()
    first = rows.bottom_k(SAMPLE_ROWS, by=COLUMNS[name]).sort(COLUMNS[name])
    return first.filter(APP.str.len_bytes().cast(pl.Int64).cum_sum() <= SAMPLE_BYTES).collect()


def read_catalog(samples: Samples) -> pl.DataFrame:
    """Each `app_id` and `category`; a category takes one spelling, whatever its letter case."""
    rows = _rows_of(samples, "apps")
    catalog = split_lists(rows, find_separators(rows, NO_NAMES), NO_NAMES).drop_nulls()
    return catalog.with_columns(CATEGORY.min().over(CATEGORY.str.to_lowercase())).unique()


def list_names(samples: Samples) -> pl.Series:
    """The apps of the inputs that have one app in each cell."""
    return pl.concat([_rows_of(samples, name)["app_id"] for name in ("apps", "usage")]).unique()


def read_apps(samples: Samples, names: pl.Series, trained: str = "") -> tuple[str, pl.Series]:
    """The separators of the lists in `installs`, and the apps that people have or use."""
    rows = _rows_of(samples, "installs")
    separators = find_separators(rows, names, trained)
    rows = split_lists(rows, separators, names).drop_nulls().unique()
    is_private = APP.is_unique() & pl.col("person_id").is_unique() & ~APP.is_in(names.implode())
    people = rows["person_id"].n_unique()
    if people >= MIN_GROUP and len(rows.filter(is_private)) > people / 2:
        raise InputError(
            "installs: most people have one app, which nobody else has. If `app_id` holds lists, "
            "export them with commas between the apps, or with one app a row.\n"
            'If it is the wrong column:  [inputs.installs]  columns.app_id = "..."'
        )
    return separators, pl.concat([rows["app_id"], _rows_of(samples, "usage")["app_id"]]).unique()


def judge_apps(apps: pl.Series, catalog: pl.DataFrame, allowed: list[str]) -> pl.DataFrame:
    """A row for each app and `category`, with `is_unjudged` and `is_sensitive`.

    An app with no category is judged by its name. Apps that the job names have no row.
    """
    rows = apps.unique().to_frame("app_id").filter(~is_named(APP, allowed))
    return rows.join(catalog, "app_id", "left").with_columns(
        is_unjudged=CATEGORY.is_in(find_unjudged(catalog["category"], allowed).implode()),
        is_sensitive=is_sensitive(pl.coalesce(CATEGORY, APP), allowed),
    )


def refuse_unjudged(
    apps: pl.Series, catalog: pl.DataFrame, allowed: list[str], source: str | None
) -> list[str]:
    """Stop if the catalogue in `source` cannot tell which apps are sensitive. Return any alert."""
    rows = judge_apps(apps, catalog, allowed).filter(~pl.col("is_sensitive").any().over(APP))
    codes = find_unjudged(catalog["category"], allowed).to_list()
    # Once the job names some of the codes, the rest count as sensitive.
    has_chosen = len(codes) < len(find_unjudged(catalog["category"]))
    if rows["is_unjudged"].any() and not has_chosen:
        raise InputError(
            f"{source}: {len(codes):,} categories are codes, or in a language that Wayfolk does "
            f"not know, so it cannot tell which are about {SUBJECTS}. Give them in words, or list "
            f'the harmless ones; apps of the others are then left out ("{UNJUDGED}" allows all).\n'
            + _advise_allowing(allowed, codes if len(codes) <= 100 else [UNJUDGED])
        )
    missing = rows.filter(CATEGORY.is_null(), ~is_named(pl.lit(UNCATEGORISED), allowed))["app_id"]
    count = f"{len(missing):,} of {len(apps):,} apps seen have no category"
    if source and len(missing) > MOST_UNCATEGORISED * len(apps):
        raise InputError(
            f"{source}: {count}, so Wayfolk cannot tell which are about {SUBJECTS}. See that "
            "`app_id` is spelt alike in all inputs and add those apps, or have them judged by "
            f"their names alone.\n{_advise_allowing(allowed, [UNCATEGORISED])}"
        )
    alert = (
        f"{count}, so only their names were searched for {SUBJECTS}. Give their categories in "
        f'[inputs.apps], or check them and add "{UNCATEGORISED}" to `allow_sensitive`.'
    )
    return [alert] if len(missing if source else find_unjudged(missing)) else []


def _advise_allowing(allowed: list[str], more: list[str]) -> str:
    names = json.dumps([*allowed, *more], ensure_ascii=False)
    return f"At the top of the job file:  allow_sensitive = {names}"


def _rows_of(samples: Samples, name: str) -> pl.DataFrame:
    return samples.get(name, pl.DataFrame(schema=dict.fromkeys(COLUMNS[name], pl.String)))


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
