"""Models of format 1, which hold text as it was written, however few people shared it.

Such a model is never changed. Each run scores with a copy in the cache, in which the text that
must not be shown is replaced by a stand-in, as it is in the inputs. So the scores stay the same.
"""

import shutil
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.models.encoding import FrameEncoder
from wayfolk.sensitive import MIN_GROUP, is_sensitive, is_sensitive_in_format_1
from wayfolk.storage.masking import column_key, mask
from wayfolk.storage.stored import Stored, scan_all, store, write_parts
from wayfolk.storage.tables import SPELLINGS, Table, Tables
from wayfolk.tasks.desensitize import spellings
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.rows import PLAIN, RowReader
from wayfolk.tasks.ingest.identifying import holds_identifier
from wayfolk.tasks.ingest.plan import plan_file
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.node import node
from wayfolk.tasks.propensity.catalogue import tidy_category
from wayfolk.tasks.propensity.planning import Plan
from wayfolk.tasks.runs import Run

PROFILE = "profile: "
_ESTIMATORS = ("model/estimator", "model/classifier")
_HASHED_THEN = 12088966121629064457  # what polars 2.2 makes of the sample in `_has_hash_changed`
_COLUMN, _TEXT = pl.col("column"), pl.col("text")


def is_old(model: Stored) -> bool:
    return model.value("version")["format"] == 1


@node
def withhold_text(model: Stored, tables: Tables, sources: spellings.Sources) -> Stored:
    """A copy of the model with its `SPELLINGS`, and an alert if any text had to be withheld."""

    def build(folder: Path) -> None:
        _copy(model, folder)
        flow, job = (model.value("version")[key] for key in ("flow", "job"))
        held = _list_held_text(model)
        read = _read_text(spellings.select_with_text(tables, sources), sources)
        identifying = _list_identifying(tables, sources)
        held = _mark_withheld(held, read, identifying, job["allow_sensitive"])
        spelt = read.join(held.select("column", "key", "shown"), ["column", "key"], "left")
        is_blanked = is_sensitive_in_format_1(_TEXT, job["allow_sensitive"])
        is_blanked &= ~_COLUMN.is_in(job["allow_sensitive"]) & (flow in ("outbound", "families"))
        is_plain = pl.col("shown") == pl.col("key")
        spelt = spelt.filter(pl.col("shown").is_not_null() | is_blanked)
        spelt = spelt.with_columns(text=pl.when(is_plain).then(_TEXT).otherwise("shown"))
        write_parts(folder, {SPELLINGS: spelt.select(spellings.VALUES.names())})
        withheld = held.filter(~is_plain)
        _replace_text(model, folder, withheld, identifying)
        if columns := sorted({*withheld["column"], *identifying}):
            write_parts(folder, {"alerts": [_advise_retraining(model, columns)]})

    return store("derived", "withhold_text", [model, tables, sources], build)


@node
def match_training_rows(run: Run, tables: Tables, shards: list[Stored]) -> Stored:
    """The model, with today's fingerprint for each of its training rows that is scored again.

    Format 1 took polars' hash of the row with its text as written, which only the file has now.
    """
    model = run.model
    if not is_old(model):
        return model

    def build(folder: Path) -> None:
        _copy(model, folder)
        is_outbound = run.job.flow == "outbound"
        rows = scan_all(shards, "rows" if is_outbound else "features").collect()
        if "people" in tables:
            rows = _restore_text(rows, "" if is_outbound else PROFILE, run, tables["people"])
        if is_outbound:
            plan = Plan.read(model, "model/plan")
            names = [*plan.columns, *(feature.name for feature in plan.features)]
            name, old = "_fingerprint", rows.select(names or "person_id").hash_rows()
        else:
            plain = pl.selectors.starts_with("activity: ", PROFILE)
            hashed = pl.struct(pl.col("apps").list.join(","), plain).hash()
            name, old = "fingerprint", rows.select(hashed).to_series()
        today = pl.col(name).replace(
            *pl.DataFrame([old.alias("old"), rows["_fingerprint"]]).unique("old")
        )
        trained = model.scan("people/trained").with_columns(today).rename({name: "_fingerprint"})
        write_parts(folder, {"people/trained": trained})
        if _has_hash_changed():
            alerts = model.value("alerts") if model.has("alerts") else []
            write_parts(folder, {"alerts": [*alerts, _HASH_ALERT]})

    return store("derived", "match_training_rows", [model, tables, shards], build)


_HASH_ALERT = (
    "This model tells its training people by a hash that polars has since changed. They get its "
    "ordinary score, which is too sure of them, and not their out-of-fold one. Train again."
)


def _has_hash_changed() -> bool:
    sample = pl.DataFrame({"text": ["a", None], "number": [1.5, None]})
    return sample.hash_rows().sum() != _HASHED_THEN


def _copy(model: Stored, folder: Path) -> None:
    skipped = shutil.ignore_patterns("sources.json", "checksums.json")
    shutil.copytree(model.folder, folder, ignore=skipped, dirs_exist_ok=True)


def _advise_retraining(model: Stored, columns: list[str]) -> str:
    record = model.value("version")
    return (
        f"Model {record['job']['name']} {record['version']} holds values that may identify "
        f"someone, are sensitive, or are not known to be shared by {MIN_GROUP} people, in: "
        f"{', '.join(columns)}. They are not shown here. Retrain it, and then delete its folder."
    )


def _list_held_text(model: Stored) -> pl.DataFrame:
    """Each `column` and `key` that the model knows, and whether training showed it `is_shared`."""
    flow, held = model.value("version")["flow"], []
    if flow == "families":
        categories = model.value("model/categories")
        held = [(name, key, False) for name in categories for key in categories[name]]
    elif model.has("model/estimator"):
        watched = model.value("watched")
        for encoder in _find_encoders(model.estimator("model/estimator")):
            for name, keys in encoder.categories_.items():
                common = watched.get(name, {}).get("categories", [])
                is_counted = flow != "outbound"  # by people, of whom each had one row
                held += [
                    (name.removeprefix(PROFILE), key, is_counted or key in common) for key in keys
                ]
    if flow == "outbound":
        events = [f for f in model.value("model/plan")["features"] if f["topic"] == "events_all"]
        held += [("category", one["category"], True) for one in events if one["category"]]
    schema = {"column": pl.String, "key": pl.String, "is_shared": pl.Boolean}
    return pl.DataFrame(held, schema, orient="row").unique()


def _read_text(tables: Tables, sources: spellings.Sources) -> pl.DataFrame:
    """Every stored value with its `text`, its `people`, and the `key` that a model would know."""
    read = [spellings.VALUES.to_frame().with_columns(people=pl.lit(0, pl.Int64))]
    for table in tables.tables.values():
        counts = spellings.count_people(table, sources.list_text_columns(table))
        read.append(spellings.read_text(table, counts, sources))
    key = pl.when(input="events").then(tidy_category(_TEXT)).otherwise(_TEXT.str.to_lowercase())
    return pl.concat(read, how="diagonal").with_columns(key=key)


def _list_identifying(tables: Tables, sources: spellings.Sources) -> list[str]:
    """The model's columns that training would drop today."""
    keys = {
        column_key(header)
        for _, file in sources.files
        for header, position in file.plan.others.items()
        if position in file.plan.identifying
    }
    return [n for table in tables.tables.values() for n in table.others if column_key(n) in keys]


def _mark_withheld(
    held: pl.DataFrame, read: pl.DataFrame, identifying: list[str], allowed: list[str]
) -> pl.DataFrame:
    """Add what is `shown` for each key: the key itself, or a stand-in."""
    seen = (
        read.with_columns(names_someone=holds_identifier(read["text"]))
        .group_by("column", "key")
        .agg(pl.max("people"), pl.any("names_someone"))
    )
    key, held = pl.col("key"), held.join(seen, ["column", "key"], "left")
    is_safe = pl.all_horizontal(
        pl.col("is_shared") | (pl.col("people").fill_null(0) >= MIN_GROUP),
        ~pl.col("names_someone").fill_null(key.str.contains(r"\d{7}|_(com|org|net|cn|uk|de)$")),
        ~_COLUMN.is_in(identifying),
        _COLUMN.is_in(allowed) | ~is_sensitive(key, allowed),
    )
    stand_ins = [f"withheld_{mask(text, 12)[1:]}" for text in held["key"]]
    return held.with_columns(
        shown=pl.when(is_safe).then(key).otherwise(pl.Series(stand_ins, dtype=pl.String))
    )


def _replace_text(
    model: Stored, folder: Path, withheld: pl.DataFrame, identifying: list[str]
) -> None:
    """Write the parts that hold withheld text again, with the stand-ins."""
    shown = {
        (name, key): new for name, key, new in withheld.select("column", "key", "shown").rows()
    }
    names = {f"{name}={key}": f"{name}={new}" for (name, key), new in shown.items()}
    for (name, key), new in shown.items():
        for measure in ("count", "days", "recency", "trend", "value") if name == "category" else ():
            names[f"events_{measure}_{key}"] = f"events_{measure}_{new}"

    def show(column: str, keys: list[str]) -> list[str]:
        return [shown.get((column.removeprefix(PROFILE), key), key) for key in keys]

    def rename(value: Any) -> Any:
        return _change_text(deepcopy(value), lambda text: names.get(text, text))

    parts: dict[str, Any] = {"version": rename(model.value("version"))}
    parts["watched"] = {
        name: bins
        | ({"categories": show(name, bins["categories"])} if "categories" in bins else {})
        for name, bins in rename(model.value("watched")).items()
    }
    for name in filter(model.has, _ESTIMATORS if shown else ()):
        parts[name] = rename(model.estimator(name))
        for encoder in _find_encoders(parts[name]):
            encoder.categories_ = {n: show(n, keys) for n, keys in encoder.categories_.items()}
        next(folder.glob(f"{name}.*")).unlink()
    if model.has("model/categories"):
        parts["model/categories"] = {
            n: show(n, k) for n, k in model.value("model/categories").items()
        }
    if model.has("model/plan"):
        parts["model/decision"] = rename(model.value("model/decision"))
        parts["model/plan"] = plan = model.value("model/plan") | {"withheld": identifying}
        for feature in plan["features"]:
            if feature["topic"] == "events_all":
                feature["category"] = show("category", [feature["category"]])[0]
    write_parts(folder, parts)


def _find_encoders(value: Any) -> Iterator[FrameEncoder]:
    if isinstance(value, FrameEncoder):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_encoders(item)
    elif hasattr(value, "get_params"):
        yield from _find_encoders(vars(value))


def _change_text(value: Any, change: Callable[[str], str]) -> Any:
    """Change every text and key in JSON or in an estimator."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_change_text(item, change) for item in value]
    if isinstance(value, dict):
        return {_change_text(k, change): _change_text(item, change) for k, item in value.items()}
    if type(value).__module__.startswith("wayfolk") and hasattr(value, "__dict__"):
        vars(value).update(_change_text(vars(value), change))
    return value


def _restore_text(rows: pl.DataFrame, prefix: str, run: Run, people: Table) -> pl.DataFrame:
    """The rows, in memory, with the further columns of `people` as format 1 held them."""
    names = [name for name in people.others if prefix + name in rows]
    read = [
        batch
        for request in list_requests(run.job, run.day, run.trained_on)
        if request.name == "people" and names
        for batch in RowReader(request, plan_file(request), Rules.of(run.job), with_raw_text=True)
    ]
    if not read:
        return rows
    batches, job = pl.concat(read, how="diagonal"), run.job
    keys = {name: f"other:{column_key(name)}" for name in names}
    used = replace(people, others={name: people.others[name] for name in names})
    stored = used.decode(batches.lazy().select("person_id", **keys)).collect()
    then = {}
    for name, key in keys.items():
        plain = pl.col(key + PLAIN)
        if people.others[name] == "number":
            then[name] = plain.cast(pl.Float64, strict=False).fill_nan(None)
        else:
            is_blanked = is_sensitive_in_format_1(plain, job.allow_sensitive)
            is_blanked &= not prefix and name not in job.allow_sensitive
            then[name] = pl.when(~is_blanked).then(plain.str.to_lowercase())
    pairs = stored.hstack(batches.select(**then).rename(lambda name: f"then {name}"))
    pairs = pairs.rename({name: prefix + name for name in names}).unique()
    joined = rows.join(
        pairs, ["person_id", *(prefix + n for n in names)], nulls_equal=True, how="left"
    )
    return joined.with_columns(pl.col(f"then {name}").alias(prefix + name) for name in names)
