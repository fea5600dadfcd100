"""Choosing the people to learn from, and fitting the model on all of them and on each fold."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl
from polars import selectors

from wayfolk.errors import InputError
from wayfolk.jobs.apps import AppsJob
from wayfolk.models.apps.classifier import MODEL, Predictions
from wayfolk.models.apps.encoder import ACTIVITY, PROFILE
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.methods import METHODS, AttributeModel, Method
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import Table
from wayfolk.tasks import selection, splitting
from wayfolk.tasks.apps import targets as classes
from wayfolk.tasks.apps.features import AppIndex, People, SessionFilter
from wayfolk.tasks.apps.model import HAS_APPS, PROBABILITIES, ROW_KEYS, AppsModel, as_columns
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.evaluation import MIN_CLASS
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Notes, Result

LIBRARIES = ["gensim", "lightgbm", "scikit-learn", "torch"]
MAX_UNLABELLED = 50_000
MANY_LABELS = 20_000  # past this, three folds measure as well as five
# The other measures of activity follow from the same sessions, so they are no further evidence.
TELL_COPIES = selectors.matches(f"^(apps$|{ACTIVITY}usual first use$|{PROFILE})")


@dataclass(frozen=True)
class Settings:
    """The job's keys that shape the model."""

    flow: str
    method: str
    targets: list[str]
    bands: dict[str, list[float]]
    seed: int

    @classmethod
    def of(cls, job: AppsJob) -> Self:
        return cls(*(getattr(job, key.name) for key in fields(cls)))


class Split(Result):
    """The labelled people who have apps, and a sample of the unlabelled."""

    rows: pl.DataFrame  # with a `_group` that copies share
    codes: pl.DataFrame  # each row's class of each target
    catalog: pl.DataFrame
    targets: list[classes.Target]
    settings: Settings
    leaks: list[str]

    @property
    def method(self) -> Method:
        return METHODS[self.settings.flow, self.settings.method]

    def labels(self, with_copies: bool = True) -> Labels:
        codes = self.codes if with_copies else _unlabel_copies(self.codes, self.rows["_group"])
        return classes.as_labels(codes, self.targets, self.method.wants_joint)

    def shown_labels(self) -> Labels:
        """The labels, with their classes in the user's spelling."""
        spellings = {target.name: target.shown_classes for target in self.targets}
        return replace(self.labels(), classes=spellings)

    def folds(self) -> list[np.ndarray]:
        labels = self.labels()
        count = 3 if labels.is_labelled.sum() > MANY_LABELS else 5
        return labels.split(count, self.settings.seed, self.rows["_group"].to_numpy())

    def group_folds(self) -> list[list[int]]:
        """The folds whose models are trained together."""
        folds = list(range(len(self.folds())))
        return [folds] if self.method.trains_folds_together else [[fold] for fold in folds]


class Fitted(Result):
    estimator: AttributeModel


class HeldOut(Result):
    rows: pl.DataFrame  # each `row` of the split, and its probabilities as `<model>=<target>`


@cached_task(version=2)
def split_people(shards: list[People], table: Table, apps: AppIndex, settings: Settings) -> Split:
    """Define the classes, choose the people to learn from, and find copies and leaks among them."""
    wants_joint = METHODS[settings.flow, settings.method].wants_joint
    targets, findings = classes.define_targets(table, settings.targets, settings.bands)
    codes = classes.encode_targets(table.scan(), targets)
    labelled = codes.filter(pl.any_horizontal(pl.exclude("person_id").is_not_null()))["person_id"]
    everyone = pl.concat(shard.rows for shard in shards).filter(HAS_APPS)
    is_labelled = pl.col("person_id").is_in(labelled.implode())
    # Shards are in the order of their pseudonyms, so the first people are a random sample.
    chosen = [everyone.filter(is_labelled), everyone.filter(~is_labelled).head(MAX_UNLABELLED)]
    rows = pl.concat(chosen).sort("person_id").collect()
    codes = rows.select("person_id").join(codes, "person_id", "left", maintain_order="left")
    is_distinctive = splitting.mark_distinctive(rows.select(TELL_COPIES), rows["_fingerprint"])
    groups = splitting.group_copies(rows["person_id"], rows["_fingerprint"], is_distinctive)
    for target in targets:
        classes.refuse_too_few(_unlabel_copies(codes, groups)[target.name], table.source)
    rows, rare = drop_rare_apps(rows.with_columns(is_distinctive, _group=groups.rank("dense")))
    labels = classes.as_labels(codes, targets, wants_joint)
    if rare:
        findings.append(f"{rare:,} apps that under {MIN_GROUP} people have were dropped.")
    if copied := len(rows) - groups.n_unique():
        findings.append(f"People with the same rows as another share their fold: {copied:,} here.")
    if wants_joint and len(targets) > 1 and not labels.joint_name:
        findings.append("The targets make over 50 joint classes, so they are modelled apart.")
    leaks = _find_leaks(rows, labels, settings.seed)
    notes = Notes(findings=findings, quality={"rare_apps": rare, "rare_apps_dropped": True})
    return Split(
        rows=rows,
        codes=codes,
        catalog=apps.catalog,
        targets=targets,
        settings=settings,
        leaks=list(leaks),
        notes=selection.describe_leaks(leaks) + notes,
    )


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


@cached_task(version=2, libraries=LIBRARIES)
def fit_model(split: Split) -> Fitted:
    labels = split.labels(with_copies=False)
    model = split.method.build(labels, split.settings.seed).model
    return Fitted(estimator=model.fit(split.rows, labels, split.catalog))


@cached_task(version=2, libraries=LIBRARIES)
def predict_folds(numbers: list[int], split: Split) -> HeldOut:
    """What the model, its parts and its baselines predict for each fold without its labels."""
    labels, folds, frames = split.labels(with_copies=False), split.folds(), []
    model, baselines = split.method.build(labels, split.settings.seed)
    folds = [folds[number] for number in numbers]
    results = model.predict_held_out(split.rows, labels, folds, split.catalog, baselines)
    for fold, parts in zip(folds, results, strict=True):
        columns = [one for name, part in parts.items() for one in as_columns(part, f"{name}=")]
        frames.append(pl.DataFrame({"row": fold}).hstack(columns))
    return HeldOut(rows=pl.concat(frames, how="diagonal"))


def read_held_out(folds: list[HeldOut]) -> tuple[np.ndarray, Predictions]:
    """The labelled rows, and what each model that ran in every fold predicted for them."""
    held_out = pl.concat([fold.rows for fold in folds], how="diagonal").sort("row")
    parts: Predictions = {MODEL: {}}
    for column in held_out.drop("row"):
        if not column.has_nulls():
            name, target = column.name.split("=")
            parts.setdefault(name, {})[target] = column.to_numpy()
    return held_out["row"].to_numpy(), parts


@cached_task(version=1)
def complete_model(
    fitted: Fitted, split: Split, held_out: list[HeldOut], sessions: SessionFilter, apps: AppIndex
) -> AppsModel:
    """The estimator, with what scoring and a backtest need to know of its training."""
    rows, parts = read_held_out(held_out)
    people, labels = split.rows[rows], split.labels().with_joint()
    copied = people.select("person_id", pl.when("_is_distinctive").then("_fingerprint"))
    learnt = pl.concat(target.join_labels(copied, split.codes) for target in split.targets)
    return AppsModel(
        estimator=fitted.estimator,
        targets=split.targets,
        priors={name: labels.prior(name).tolist() for name in labels.codes},
        filters=sessions.filters,
        lists=apps.lists,
        trained=people.select(ROW_KEYS).hstack(as_columns(parts[MODEL], PROBABILITIES)),
        learnt=list_learnt(learnt, "person_id", "target"),
        leaks=split.leaks,
    )


def _unlabel_copies(codes: pl.DataFrame, groups: pl.Series) -> pl.DataFrame:
    """Keep each group's first label, lest the model's own validation reward memory."""
    code = pl.exclude("person_id")
    return codes.with_columns(pl.when(code.cum_count().over(groups) == 1).then(code))


def _find_leaks(people: pl.DataFrame, labels: Labels, seed: int) -> dict[str, float]:
    """The columns of `people` that alone nearly give a target. Rare classes have no say."""
    columns = people.select("_group", selectors.starts_with(PROFILE))
    aucs: dict[str, float] = {}
    for rows, codes in map(labels.known, labels.codes):
        is_common = np.bincount(codes)[codes] >= MIN_CLASS
        known = columns[rows[is_common]]
        examples = splitting.Examples(
            known.drop("_group"), codes[is_common], known["_group"].to_numpy()
        )
        for name, auc in selection.measure_each_column(examples, seed).items():
            aucs[name] = max(auc, aucs.get(name, 0))
    return selection.find_leaks({name.removeprefix(PROFILE): auc for name, auc in aucs.items()})
