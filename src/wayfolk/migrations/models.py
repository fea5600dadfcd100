"""Models of format 1, which hold text as it was written, however few people shared it.

Such a model is never changed. Each run scores with a copy in the cache, in which the text that
must not be shown is replaced by a stand-in, as it is in the inputs. So the scores stay the same.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from wayfolk.migrations.layout import lay_out, lay_out_learnt
from wayfolk.models.encoding import FrameEncoder
from wayfolk.sensitive import MIN_GROUP, is_sensitive, is_sensitive_in_format_1
from wayfolk.storage.artifacts import SOURCES, Artifact, store, write_field
from wayfolk.storage.estimators import load_estimator
from wayfolk.storage.masking import column_key, mask
from wayfolk.storage.tables import Table, Tables
from wayfolk.storage.writing import CHECKSUMS, checksum, read_json
from wayfolk.tasks.desensitize import spellings
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.rows import PLAIN, RowReader
from wayfolk.tasks.features.catalogue import tidy_category
from wayfolk.tasks.ingest.identifying import holds_identifier
from wayfolk.tasks.ingest.words import fold_answers
from wayfolk.tasks.inputs import plan_inputs
from wayfolk.tasks.node import node
from wayfolk.tasks.outbound.planning import Plan
from wayfolk.tasks.results import Model, Notes
from wayfolk.tasks.runs import Run, Version

PROFILE = "profile: "
VERSION = 2  # as a cached task's
_HASHED_THEN = 12088966121629064457  # what polars 2.2 makes of the sample in `_has_hash_changed`
_COLUMN, _TEXT = pl.col("column"), pl.col("text")

AnyModel = TypeVar("AnyModel", bound=Model)


def upgrade(version: Version, tables: Tables, sources: spellings.Sources) -> Version:
    """The version as today's code opens it, to score these inputs."""
    return version if version.record["format"] > 1 else withhold_text(version, tables, sources)


def open_learnt(version: Version) -> Model:
    """The version as far as the backtest reads it."""
    if version.record["format"] > 1:
        return Model.open(version.folder)
    build = partial(lay_out_learnt, version.folder)
    return store(Model, "derived/lay_out_learnt", [VERSION, version], build)


@node
def withhold_text(old: Version, tables: Tables, sources: spellings.Sources) -> Version:
    """The model in today's layout, with its spellings, and an alert if text had to be withheld."""

    def build(folder: Path) -> None:
        lay_out(old.folder, folder)
        model = Version.open(folder)
        flow, job = model.record["flow"], model.record["job"]
        held = _list_held_text(model)
        read = _match_keys(_read_text(sources.select_with_text(tables), sources), held)
        identifying = _list_identifying(tables, sources)
        held = _mark_withheld(held, read, identifying, job["allow_sensitive"])
        spelt = read.join(held.select("column", "key", "shown"), ["column", "key"], "left")
        is_blanked = is_sensitive_in_format_1(_TEXT, job["allow_sensitive"])
        is_blanked &= ~_COLUMN.is_in(job["allow_sensitive"]) & (flow in ("outbound", "families"))
        is_plain = pl.col("shown") == pl.col("key")
        spelt = spelt.filter(pl.col("shown").is_not_null() | is_blanked)
        spelt = spelt.with_columns(text=pl.when(is_plain).then(_TEXT).otherwise("shown"))
        write_field(folder / "spellings", spelt.select(spellings.VALUES.names()))
        withheld = held.filter(~is_plain)
        _replace_text(model, folder, withheld, identifying)
        if columns := sorted({*withheld["column"], *identifying}):
            write_field(folder / "notes", model.notes + _advise_retraining(model, columns))

    return store(Version, "derived/withhold_text", [VERSION, old, tables, sources], build)


@node
def match_training_rows(
    run: Run, tables: Tables, shards: Sequence[Artifact], model: AnyModel
) -> AnyModel:
    """The model, with today's fingerprint for each of its training rows that is scored again.

    Format 1 took polars' hash of the row with its text as written, which only the file has now.
    """
    if not run.version or run.version.record["format"] > 1:
        return model

    def build(folder: Path) -> None:
        _copy(model, folder)
        is_outbound = run.job.flow == "outbound"
        rows = pl.concat(shard.fields()["rows"] for shard in shards).collect()
        if "people" in tables:
            rows = _restore_text(rows, "" if is_outbound else PROFILE, run, tables["people"])
        if is_outbound:
            names = Plan.model_validate(_read(model, "plan")).names
            name, old = "_fingerprint", rows.select(names or "person_id").hash_rows()
        else:
            plain = pl.selectors.starts_with("activity: ", PROFILE)
            hashed = pl.struct(pl.col("apps").list.join(","), plain).hash()
            name, old = "fingerprint", rows.select(hashed).to_series()
        today = pl.col(name).replace(
            *pl.DataFrame([old.alias("old"), rows["_fingerprint"]]).unique("old")
        )
        trained = model.fields()["trained"].with_columns(today).rename({name: "_fingerprint"})
        write_field(folder / "people/trained", trained)
        write_field(folder / "notes", Notes(alerts=[_HASH_ALERT] if _has_hash_changed() else []))

    return store(
        type(model), "derived/match_training_rows", [VERSION, model, tables, shards], build
    )


_HASH_ALERT = (
    "This model tells its training people by a hash that polars has since changed. They get its "
    "ordinary score, which is too sure of them, and not their out-of-fold one. Train again."
)


def _has_hash_changed() -> bool:
    sample = pl.DataFrame({"text": ["a", None], "number": [1.5, None]})
    return sample.hash_rows().sum() != _HASHED_THEN


def _copy(model: Artifact, folder: Path) -> None:
    skipped = shutil.ignore_patterns(SOURCES, CHECKSUMS)
    shutil.copytree(model.folder, folder, ignore=skipped, dirs_exist_ok=True)


def _read(model: Artifact, name: str) -> Any:
    """A field of any flow's model as JSON or an estimator, or None if it has no such field."""
    if (path := model.folder / f"{name}.zip").exists():
        return load_estimator(path, checksum(path))
    return read_json(path) if (path := path.with_suffix(".json")).exists() else None


def _advise_retraining(model: Version, columns: list[str]) -> Notes:
    record = model.record
    alert = (
        f"Model {record['job']['name']} {record['version']} holds values that may identify "
        f"someone, are sensitive, or are not known to be shared by {MIN_GROUP} people, in: "
        f"{', '.join(columns)}. They are not shown here. Retrain it, and then delete its folder."
    )
    return Notes(alerts=[alert])


def _list_held_text(model: Version) -> pl.DataFrame:
    """Each `column` and `key` that the model knows, and whether training showed it `is_shared`."""
    flow, held = model.record["flow"], []
    if flow == "families":
        categories = _read(model, "categories")
        held = [(name, key, False) for name in categories for key in categories[name]]
    elif _read(model, "estimator"):
        profiles = model.profiles
        for encoder in _find_encoders(_read(model, "estimator")):
            for name, keys in encoder.categories_.items():
                common = profiles.get(name, {}).get("categories", [])
                is_counted = flow != "outbound"  # by people, of whom each had one row
                held += [
                    (name.removeprefix(PROFILE), key, is_counted or key in common) for key in keys
                ]
    if flow == "outbound":
        events = [f for f in _read(model, "plan")["features"] if f["topic"] == "events_all"]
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


def _match_keys(read: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    """Give a value that the model knows in another spelling that spelling, as `key` and `text`."""
    known = held.select("column", "key", folded=fold_answers(held["key"]), is_known=True)
    is_new = read.join(known, ["column", "key"], "left", maintain_order="left")[
        "is_known"
    ].is_null()
    known = known.group_by("column", "folded").agg(known=pl.min("key"))
    rows = read.with_columns(folded=fold_answers(read["key"]), is_new=is_new)
    rows = rows.join(known, ["column", "folded"], "left")
    respelt = pl.when("is_new").then("known")
    return rows.with_columns(
        key=pl.coalesce(respelt, "key"), text=pl.coalesce(respelt, "text")
    ).select(read.columns)


def _list_identifying(tables: Tables, sources: spellings.Sources) -> list[str]:
    """The model's columns that training would drop today."""
    return [name for one in tables.tables for name in sources.meanings[one].identifying]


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
    model: Version, folder: Path, withheld: pl.DataFrame, identifying: list[str]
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

    parts: dict[str, Any] = {"version": rename(model.record)}
    parts["profiles"] = {
        name: bins
        | ({"categories": show(name, bins["categories"])} if "categories" in bins else {})
        for name, bins in rename(model.profiles).items()
    }
    for name in [name for name in ("estimator", "classifier") if shown and _read(model, name)]:
        parts[name] = rename(_read(model, name))
        for encoder in _find_encoders(parts[name]):
            encoder.categories_ = {n: show(n, keys) for n, keys in encoder.categories_.items()}
    if _read(model, "categories"):
        parts["categories"] = {n: show(n, k) for n, k in _read(model, "categories").items()}
    if _read(model, "plan"):
        parts["effects"] = rename(_read(model, "effects"))
        parts["plan"] = plan = _read(model, "plan") | {"withheld": identifying}
        for feature in plan["features"]:
            if feature["topic"] == "events_all":
                feature["category"] = show("category", [feature["category"]])[0]
    for name, value in parts.items():
        write_field(folder / name, value)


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
    files = [file for file in plan_inputs(run)[0] if file.request.name == "people"] if names else []
    read = list(RowReader(files, Rules.of(run), with_raw_text=True))
    if not read:
        return rows
    batches, job = pl.concat(read, how="diagonal"), run.job
    keys = {name: f"other:{column_key(name)}" for name in names}
    used = replace(people, others={name: people.others[name] for name in names}, flags=())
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
