"""Choosing the people to learn from, and fitting the model on all of them and on each fold."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.apps import AppsJob
from wayfolk.models.apps.classifier import MODEL, Predictions
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.methods import Method
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.storage.tables import Tables
from wayfolk.tasks.apps import targets as classes
from wayfolk.tasks.apps.features import has_apps
from wayfolk.tasks.apps.targets import Target
from wayfolk.tasks.node import node, stored

MAX_UNLABELLED = 50_000
MANY_LABELS = 20_000  # past this, three folds measure as well as five


@dataclass(frozen=True)
class Recipe:
    """The job's settings that shape the model."""

    method: str
    way: Method
    targets: list[str]
    bands: dict[str, list[float]]
    seed: int

    @classmethod
    def of(cls, job: AppsJob, methods: dict[str, Method]) -> Self:
        return cls(job.method, methods[job.method], job.targets, job.bands, job.seed)


def read_targets(holder: Stored) -> list[Target]:
    return [Target(**target) for target in holder.value("model/targets")["targets"]]


def label_people(codes: pl.DataFrame, holder: Stored) -> Labels:
    """Class codes as `Labels`, with the classes of a training set or of a stored model."""
    wants_joint = holder.value("model/targets")["wants_joint"]
    return classes.as_labels(codes, read_targets(holder), wants_joint)


def read_folds(training: Stored) -> list[np.ndarray]:
    folds = training.array("folds")
    return [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]


def drop_rare_apps(people: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Keep only the apps that a model may name, and count the others."""
    owners = people["apps"].explode().value_counts()
    common = owners.filter(pl.col("count") >= MIN_GROUP)["apps"]
    if len(common) < 2:
        raise InputError(
            f"Under two usable apps have {MIN_GROUP} people each, and a model holds no rarer one. "
            "Give more people, or see that `columns.app_id` names the column of apps."
        )
    kept = pl.col("apps").list.eval(pl.element().is_in(common.implode()).arg_true())
    lists = pl.col("apps", "launches", "seconds").list.gather(kept)
    return people.with_columns(lists), len(owners) - len(common)


@stored
def split_people(shards: list[Stored], tables: Tables, apps: Stored, recipe: Recipe) -> Parts:
    """The labelled people who have apps, dealt into folds, and a sample of the unlabelled."""
    source, given = (
        tables["people"].source,
        tables["people"].scan().select("person_id", *recipe.targets),
    )
    texts = given.unique().collect()
    defined = [
        classes.define_target(texts[name], recipe.bands.get(name, []), source)
        for name in recipe.targets
    ]
    targets = [target for target, _ in defined]
    codes = classes.encode_targets(given, targets)
    labelled = codes.filter(pl.any_horizontal(pl.exclude("person_id").is_not_null()))["person_id"]
    everyone = scan_all(shards, "features").filter(has_apps())
    is_labelled = pl.col("person_id").is_in(labelled.implode())
    # Shards are in the order of their pseudonyms, so the first people are a random sample.
    chosen = [everyone.filter(is_labelled), everyone.filter(~is_labelled).head(MAX_UNLABELLED)]
    people = pl.concat(chosen).sort("person_id").collect()
    findings = [
        f"{name}: {lost:,} labels were not used: they fit no band, or one person's rows disagree."
        for name in recipe.targets
        if (lost := texts.drop_nulls(name)["person_id"].n_unique() - codes[name].count())
    ]
    codes = people.select("person_id").join(codes, "person_id", "left", maintain_order="left")
    for target, pooled in defined:
        classes.refuse_too_few(codes[target.name], source)
        findings += classes.describe_classes(codes[target.name], target, pooled)
    features, rare = drop_rare_apps(people)
    if rare:
        findings.append(f"{rare:,} apps that under {MIN_GROUP} people have were dropped.")
    wants_joint = recipe.way.wants_joint
    labels = classes.as_labels(codes, targets, wants_joint)
    everything = labels.with_joint()
    if wants_joint and len(targets) > 1 and not labels.joint_name:
        findings.append("The targets make over 50 joint classes, so they are modelled apart.")
    folds = np.full(len(people), -1)
    for fold, rows in enumerate(labels.split(3 if len(labelled) > MANY_LABELS else 5, recipe.seed)):
        folds[rows] = fold
    return {
        "features": features,
        "codes": codes,
        "folds": folds,
        "catalog": apps.frame("catalog"),
        "model/targets": {"targets": list(map(asdict, targets)), "wants_joint": wants_joint},
        "model/priors": {name: everything.prior(name).tolist() for name in everything.codes},
        "findings": findings,
        "quality": {"rare_apps": rare, "rare_apps_dropped": True},
    }


@node
def plan_fits(training: Stored, recipe: Recipe) -> list[list[int]]:
    """The folds that each fit holds out. The first holds out none, and makes the stored model."""
    folds = list(range(len(read_folds(training))))
    return [[], folds] if recipe.way.trains_folds_together else [[], *([fold] for fold in folds)]


@stored
def fit_model(held_out: list[int], training: Stored, recipe: Recipe) -> Parts:
    """The model itself; or, with folds `held_out`, its and its rivals' predictions for those."""
    people, catalog = training.frame("features"), training.frame("catalog")
    labels = label_people(training.frame("codes"), training)
    model, rivals = recipe.way.build(labels, recipe.seed)
    if not held_out:
        return {"model/estimator": model.fit(people, labels, catalog)}
    folds = [read_folds(training)[fold] for fold in held_out]
    results = model.predict_held_out(people, labels, folds, catalog, rivals)
    frames = [
        pl.DataFrame({"row": fold} | _as_columns(parts))
        for fold, parts in zip(folds, results, strict=True)
    ]
    return {"predictions": pl.concat(frames, how="diagonal")}


def read_held_out(fits: list[Stored]) -> tuple[np.ndarray, Predictions]:
    """The labelled rows, and what each model that ran in every fold predicted for them."""
    frames = [fit.frame("predictions") for fit in fits if fit.has("predictions")]
    held_out, parts = pl.concat(frames, how="diagonal").sort("row"), Predictions({MODEL: {}})
    for column in held_out.drop("row"):
        if not column.has_nulls():
            name, target = column.name.split("=")
            parts.setdefault(name, {})[target] = column.to_numpy()
    return held_out["row"].to_numpy(), parts


def _as_columns(parts: Predictions) -> dict[str, np.ndarray]:
    return {
        f"{name}={target}": chances.astype(np.float64)
        for name, prediction in parts.items()
        for target, chances in prediction.items()
    }
