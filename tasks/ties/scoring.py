"""The nodes that give every tie a probability and every person a family."""

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.network import UNKNOWN, TieNetwork
from wayfolk.models.families.rules import WeakRules, mark_crowded
from wayfolk.storage.history import list_runs
from wayfolk.storage.stored import Parts, Stored
from wayfolk.storage.versions import Versions
from wayfolk.tasks.node import node, stored
from wayfolk.tasks.past import read_past_scores
from wayfolk.tasks.ties.building import name_ends, read_network
from wayfolk.tasks.ties.census import describe_families
from wayfolk.tasks.ties.households import name_families, type_families
from wayfolk.tasks.ties.labelling import align_with_ties
from wayfolk.tasks.ties.ready import number_ends

TIES_TO_LABEL = 500


@stored
def classify_ties(described: Stored, model: Stored) -> Parts:
    """Infer with the known labels held fixed. A labelled tie shows its out-of-fold probability."""
    network, roster = read_network(described), described.frame("roster")
    learnt = align_with_ties(number_ends(model.frame("people/labels"), roster), network.ends)
    known = learnt["label"].fill_null(UNKNOWN).to_numpy()
    probability = infer_ties(model, network, known)
    ties = name_ends(network.ends, roster).with_columns(
        probability=learnt["held_out"].fill_null(pl.Series(probability)).round(6),
        label=learnt["label"],
        label_rank=rank_for_labelling(network.ends, probability),
    )
    to_label = ties.drop_nulls("label_rank").sort("label_rank")
    by_rules = int(_mark_unfamiliar(model, network).sum())
    alert = (
        f"{by_rules:,} ties belong to people in groups, such as tours, far larger than any in the "
        "labels. Weak rules judged them, untested. Label some families of one such group."
    )
    return {
        "probability": probability,
        "out/ties.parquet": ties,
        "out/to_label.csv": to_label,
        "metrics": {"ties_left_to_rules": by_rules},
        "alerts": [alert] if by_rules else [],
    }


def infer_ties(model: Stored, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
    """A stored model's probabilities, if the network has every feature that it needs."""
    classifier = model.estimator("model/classifier")
    if missing := [name for name in classifier.features if name not in network.names]:
        raise InputError(
            f"The model needs tie features that these inputs cannot give: {', '.join(missing)}. "
            "Give the columns that it was trained with, or train again on these."
        )
    probability, is_crowded = classifier.infer(network, known), _mark_unfamiliar(model, network)
    if is_crowded.any():
        return np.where(is_crowded, WeakRules().infer(network, known), probability)
    return probability


def _mark_unfamiliar(model: Stored, network: TieNetwork) -> np.ndarray:
    """A model that never saw a tour is worse inside one than the weak rules."""
    limit = model.value("model/about")["crowd_limit"]
    return mark_crowded(network, limit) if limit else np.zeros(len(network), dtype=bool)


def rank_for_labelling(ends: np.ndarray, probability: np.ndarray) -> pl.Series:
    """Rank the ties most worth labelling: a draw that favours doubt, with each person once.

    It is a draw, since a model learns wrongly from borderline ties alone.
    """
    luck = np.random.default_rng(0).random(len(ends))
    ties = pl.DataFrame(
        {"a": ends[:, 0], "b": ends[:, 1], "doubt": probability * (1 - probability)}
    )
    # Dividing by the ends' ties gives a tour the weight of its people, and not of their pairs.
    weight = pl.col("doubt") / np.bincount(ends.ravel())[ends].max(axis=1, initial=1)
    drawn = (
        ties.with_row_index("tie")
        .with_columns(key=pl.Series(luck).log() / weight)
        .filter(pl.col("doubt") > 0)
        .sort("key", "tie", descending=True)
        .head(20 * TIES_TO_LABEL)
    )
    people = pl.Series(drawn.select("a", "b").to_numpy(order="c").ravel())
    is_new = people.is_first_distinct()
    is_fresh = is_new.gather_every(2) & is_new.gather_every(2, 1)
    chosen = drawn["tie"].filter(is_fresh).head(TIES_TO_LABEL)
    ranks = pl.repeat(None, len(ends), dtype=pl.Int32, eager=True)
    return ranks.scatter(chosen, np.arange(1, len(chosen) + 1)) if len(chosen) else ranks


@node
def recall_families(name: str) -> list[Stored]:
    """Where earlier ids are kept: the last run in use, the last run, the newest model version.

    The run in use comes first, so that an experiment renames nobody.
    """
    versions = Versions(name)
    runs = [run for run in list_runs(name) if run.record["kind"] != "evaluate"]
    in_use = [
        run
        for run in runs
        if not run.record.get("trial")
        and (run.record["kind"] == "score" or run.record["model_version"] == versions.promoted())
    ]
    scored = [read_past_scores.fn(run) for run in dict.fromkeys(in_use[-1:] + runs[-1:])]
    scored = [one for one in scored if one.has("scores")]
    return scored or [Stored(versions.verify(version)) for version in versions.all()[-1:]]


@stored
def find_families(
    described: Stored, classified: Stored, model: Stored, earlier: list[Stored]
) -> Parts:
    """Group everyone, and give each family its id and type."""
    roster, ends = described.frame("roster"), described.array("ends")
    probability, about = classified.array("probability"), model.value("model/about")
    found = group_people(ends, len(roster), probability, about["grouping"], about["threshold"])
    members = roster.with_columns(
        family=found,
        confidence=pl.when(~pl.col("is_placeholder"))
        .then(pl.Series(measure_confidence(ends, probability, found)).round(6))
        .otherwise(0.0),
    )
    past = [one.scan("scores" if one.has("scores") else "people/families") for one in earlier]
    ids = name_families(members, [one.select("person_id", "family_id").collect() for one in past])
    families = type_families(members).join(ids, "family")
    scores = members.join(families, "family").sort("family_id", "person_id")
    return describe_families(families) | {
        "scores": scores.select(
            "person_id", "family_id", "family_size", "family_type", "confidence"
        ),
        "people/families": scores.select("person_id", "family_id"),
    }


@stored
def summarise_scores(found: Stored, model: Stored) -> Parts:
    """The top of a scoring run's report."""
    families, is_learnt = (
        found.value("metrics")["families"],
        model.value("model/about")["is_learnt"],
    )
    people = found.scan("scores").select(pl.len()).collect().item()
    caveat = "" if is_learnt else " Not evaluated: they come from weak rules."
    return {
        "headline": f"{families:,} families were found among {people:,} people.{caveat}",
        "metrics": {"evaluated": is_learnt},
    }


def measure_confidence(ends: np.ndarray, probability: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The chance that a person's best tie inside their family holds, and their best outside not."""
    is_inside = found[ends[:, 0]] == found[ends[:, 1]]
    inside, outside = (np.bincount(found)[found] == 1).astype(float), np.zeros(len(found))
    for best, ties in ((inside, is_inside), (outside, ~is_inside)):
        np.maximum.at(best, ends[ties].ravel(), probability[ties].repeat(2))
    return inside * (1 - outside)
