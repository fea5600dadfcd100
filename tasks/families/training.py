"""The nodes that test the whole method on held-out families, and fit the model."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import polars as pl

from wayfolk.models.families import choice
from wayfolk.models.families.choice import Settings
from wayfolk.models.families.classifier import TieClassifier
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.labels import Labels, Ratio
from wayfolk.models.families.network import TieNetwork
from wayfolk.models.families.rules import WeakRules, find_crowd_limit
from wayfolk.storage.artifacts import Artifact, Named
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.families.building import FOLDS, PAIR, Categories, Labelled, Ties
from wayfolk.tasks.families.describing import Surnames
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Model, Notes
from wayfolk.tasks.selection import describe_leaks, find_leaks, measure_each_column
from wayfolk.tasks.splitting import Examples, group_copies

MOST_TRAINING_TIES = 80_000
LIBRARIES = ["scikit-learn", "lightgbm", "igraph", "infomap"]
OURS, EVERY_TIE = "Wayfolk", "Everyone who is tied"
BASELINES = (choice.SURNAME, choice.RULES, choice.LOGISTIC, choice.TREES, EVERY_TIE)


@dataclass(frozen=True)
class About:
    name: str  # of the classifier
    grouping: str
    threshold: float
    is_learnt: bool = False
    crowd_limit: int | None = None


class TieModel(Model):
    classifier: TieClassifier
    about: About
    categories: Categories
    surnames: Surnames = {}  # format 1 has none
    labels: Annotated[pl.DataFrame, Named("people/labels")]  # with a `held_out` probability


class TestedFold(Artifact):
    ties: pl.DataFrame  # a row for each group, and a column of measures for each model
    families: pl.DataFrame
    people: int
    chosen: str
    validation: dict[str, float]


@cached_task(version=2, libraries=LIBRARIES)
def predict_held_out(fold: int, ties: Ties, labelled: Labelled, settings: Settings) -> TestedFold:
    """Fit and choose without one fold's people, and count how well they are then judged."""
    network, labels, _ = _read_training(ties, labelled, settings.seed)
    is_tested = labels.folds(FOLDS, settings.seed) == fold
    seen = labels.without(is_tested, network.mark_ties(is_tested))
    chosen = choice.choose(network, seen, settings)
    inferred = {name: model.infer(network) for name, model in chosen.classifiers.items()}
    ours, grouping = inferred[chosen.name], chosen.grouping
    ways = {OURS: (ours, grouping, chosen.thresholds[grouping])}
    ways |= {f"{OURS}'s ties, by {by}": (ours, by, at) for by, at in chosen.thresholds.items()}
    for name in (name for name in BASELINES if name in inferred):
        swept = choice.sweep_thresholds(seen, chosen.held_out[name], grouping)
        ways[name] = (inferred[name], grouping, choice.prefer(swept))
    ways[EVERY_TIE] = (np.ones(len(network)), "cut", 0.5)
    found = {name: group_people(network.ends, network.people, *way) for name, way in ways.items()}
    groups = labels.groups[is_tested & labels.known_people()]

    def tabulate(counts: dict[str, dict[str, Ratio]]) -> pl.DataFrame:
        columns = [pl.DataFrame(measures).to_struct(name) for name, measures in counts.items()]
        return pl.DataFrame(columns)[np.unique(groups)]

    inferred = {OURS: ours} | inferred
    return TestedFold(
        ties=tabulate({name: labels.count_ties(p >= 0.5) for name, p in inferred.items()}),
        families=tabulate({name: labels.count_families(one) for name, one in found.items()}),
        people=len(groups),
        chosen=chosen.name,
        validation=chosen.validation,
    )


@cached_task(version=3, libraries=LIBRARIES)
def fit_model(
    ties: Ties, labelled: Labelled, settings: Settings, tested: list[TestedFold]
) -> TieModel:
    """Fit on all the labels. With too few, the model is the weak rules.

    Where labels are so many that one fold made the test, its choice of classifier stands.
    """
    rows, probability = labelled.rows, np.full(len(labelled.ties), np.nan)
    classifier: TieClassifier = WeakRules()
    about = About(choice.RULES, settings.groupings[0], settings.threshold or 0.5)
    validation, leaks = {}, {}
    if not labelled.shortage:
        network, labels, held = _read_training(ties, labelled, settings.seed)
        settled = tested[0] if len(tested) == 1 else None
        chosen = choice.choose(network, labels, settings, settled.chosen if settled else None)
        classifier, threshold = chosen.classifiers[chosen.name], chosen.thresholds[chosen.grouping]
        probability[held] = np.where(labels.known, chosen.held_out[chosen.name], np.nan)
        crowd_limit = find_crowd_limit(network, labels.ties)
        about = About(chosen.name, chosen.grouping, threshold, True, crowd_limit)
        validation = {"tie_f1": (settled or chosen).validation, "sweep": chosen.sweep}
        supplied = ties.rows.collect().filter(held).filter(labels.known).drop("a", "b")
        groups = labels.groups[labels.ends[labels.known, 0]]
        examples = Examples(supplied, labels.ties[labels.known], groups)
        leaks = find_leaks(measure_each_column(examples, settings.seed))
    if np.isnan(probability[rows["tie"]]).any():
        unseen = classifier.infer(ties.read_network())
        probability = np.where(np.isnan(probability), unseen, probability)
    rich = rows.with_columns(pl.when("_is_distinctive").then("_fingerprint"))
    return TieModel(
        classifier=classifier,
        about=about,
        categories=ties.categories,
        surnames=ties.surnames,
        labels=rows.select(*PAIR, label="_label", held_out=probability[rows["tie"]]),
        learnt=list_learnt(rich, *PAIR),
        leaks=list(leaks),
        notes=describe_leaks(leaks) + Notes(metrics={"model": about, "validation": validation}),
    )


def _read_training(
    ties: Ties, labelled: Labelled, seed: int
) -> tuple[TieNetwork, Labels, np.ndarray]:
    """The network of the known people and their neighbours, its labels, and the ties it holds."""
    network, rows, copies = ties.read_network(), labelled.rows, labelled.copies
    labels = Labels(network.ends, labelled.ties, labelled.families, labelled.listed, copies)
    labels, originals = labels.sample(MOST_TRAINING_TIES, seed), np.arange(len(network))
    originals[rows["tie"]] = group_copies(*rows["tie", "_fingerprint", "_is_distinctive"])
    kept = labels.known_people()
    kept[network.ends[network.mark_ties(kept)]] = True
    narrow, held = network.among(kept)
    known = labels.ties[held], labels.families[kept], labels.listed, copies[kept]
    return replace(narrow, originals=originals[held]), Labels(narrow.ends, *known), held
