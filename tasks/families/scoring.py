"""The nodes that give every person a family, and every family a type and an id that lasts."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.network import UNKNOWN, TieNetwork, label_components
from wayfolk.models.families.rules import WeakRules, mark_crowded
from wayfolk.sensitive import ADULT_AGE, MIN_GROUP
from wayfolk.storage.artifacts import Named
from wayfolk.storage.history import list_runs
from wayfolk.storage.versions import Versions
from wayfolk.tasks.backtest import PastScores, read_past_scores
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise
from wayfolk.tasks.families.building import Ties, number_ends
from wayfolk.tasks.families.training import LIBRARIES, TieModel
from wayfolk.tasks.node import cached_task, compute, node
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result, Scores

TIES_TO_LABEL = 500
WEIGHED_PEOPLE = 3000
GENERATION_YEARS = 16
ID_DIGITS = 16
LARGEST_SHOWN_SIZE = 7
SURE = 0.5  # the confidence under which a person's family is more likely wrong than right
_IDS = "person_id", "family_id"


class Families(Scores):
    ties: Annotated[pl.DataFrame, Named("out/ties.parquet")]
    to_label: Annotated[pl.DataFrame, Named("out/to_label.csv")]


class FamiliesModel(TieModel):
    families: Annotated[pl.LazyFrame, Named("people/families")]  # so that ids outlive the runs


@cached_task(version=2, libraries=LIBRARIES)
def find_families(
    ties: Ties, model: TieModel, earlier: list[PastScores | FamiliesModel]
) -> Families:
    """Infer with the known labels held fixed, group everyone, and name and type each family.

    A labelled tie shows its out-of-fold probability.
    """
    network, roster, about = ties.read_network(), ties.roster, model.about
    ends, learnt = network.ends, ties.align(number_ends(model.labels.lazy(), roster))
    known = learnt["label"].fill_null(UNKNOWN).to_numpy()
    probability, by_rules = infer_ties(model, network, known)
    found = group_people(ends, len(roster), probability, about.grouping, about.threshold)
    sure = np.where(roster["is_placeholder"], 0, measure_confidence(ends, probability, found))
    members = roster.with_columns(family=found, confidence=pl.Series(sure).round(6))
    past = [one.scores if isinstance(one, PastScores) else one.families for one in earlier]
    ids = name_families(members, [one.select(_IDS).collect() for one in past])
    families = type_families(members).join(ids, "family")
    scores = members.join(families, "family").sort("family_id", "person_id")
    classified = ties.name_ends(ends).with_columns(
        probability=learnt["held_out"].fill_null(pl.Series(probability)).round(6),
        label=learnt["label"],
        label_rank=rank_for_labelling(ends, probability),
    )
    alert = (
        f"{by_rules:,} ties belong to people in groups, such as tours, far larger than any in the "
        "labels. Weak rules judged them, untested. Label some families of one such group."
    )
    notes = Notes(alerts=[alert] if by_rules else [], metrics={"ties_left_to_rules": by_rules})
    return Families(
        rows=scores.lazy().select(*_IDS, "family_size", "family_type", "confidence"),
        main_inputs=ties.main_inputs,
        ties=classified,
        to_label=classified.drop_nulls("label_rank").sort("label_rank"),
        covers=["bookings", "ties", "people"],
        notes=notes + describe_families(families),
    )


@cached_task(version=1)
def complete_model(model: TieModel, found: Families) -> FamiliesModel:
    return FamiliesModel(**model.fields(), families=found.rows.select(_IDS))


@cached_task(version=2)
def summarise_scores(found: Families, model: TieModel) -> Result:
    """What was found, and whose family is in doubt."""
    rows, counts = found.rows.collect(), found.notes.metrics
    families, members = counts["families"], counts["people_in_families"]
    figures = [
        blocks.figure("People", f"{len(rows):,}"),
        blocks.figure("Families of two or more", f"{families:,}", f"with {members:,} people"),
    ]
    doubts = [
        "Relatives are found only where the data ties them, such as by a shared booking.",
        "A family's type, such as a couple, is told by ages and sexes, and was never tested.",
    ]
    if unsure := int((rows["confidence"] < SURE).sum()):
        doubts.insert(
            0, f"The family of {unsure:,} people is in doubt: their `confidence` is under {SURE}."
        )
    found_among = f"{families:,} families were found among {len(rows):,} people"
    notes = Notes(
        subject=f"Who belongs to whose family: {found_among}.",
        figures=blocks.figures(blocks.SCORED, *figures),
        doubts=doubts,
        metrics={"evaluated": model.about.is_learnt},
    )
    return Result(notes=notes)


def infer_ties(
    model: TieModel, network: TieNetwork, known: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    """A stored model's probabilities, and how many of them were left to the weak rules."""
    if missing := [name for name in model.classifier.features if name not in network.names]:
        raise InputError(
            f"The model needs tie features that these inputs cannot give: {', '.join(missing)}. "
            "Give the columns that it was trained with, or train again on these."
        )
    probability, limit = model.classifier.infer(network, known), model.about.crowd_limit
    # A model that never saw a tour is worse inside one than the weak rules.
    if limit and (is_crowded := mark_crowded(network, limit)).any():
        return np.where(
            is_crowded, WeakRules().infer(network, known), probability
        ), is_crowded.sum()
    return probability, 0


def weigh_features(ties: Ties, model: TieModel) -> dict[str, float]:
    """How far shuffling each feature moves a tie's probability, among some whole groups."""
    network = ties.read_network()
    groups = label_components(network.ends, network.people)
    is_tied = np.bincount(network.ends.ravel(), minlength=network.people) > 0
    last = np.sort(groups[is_tied])[:WEIGHED_PEOPLE].max(initial=-1)
    if not len(network := network.among(is_tied & (groups <= last))[0]):
        return {}
    order, weights = np.random.default_rng(0).permutation(len(network)), {}
    usual = model.classifier.infer(network)
    for name in model.classifier.features:
        shuffled, column = np.array(network.features), network.names.index(name)
        shuffled[:, column] = shuffled[order, column]
        moved = model.classifier.infer(replace(network, features=shuffled))
        weights[name] = float(np.abs(moved - usual).mean())
    return weights


def rank_for_labelling(ends: np.ndarray, probability: np.ndarray) -> pl.Series:
    """Rank the ties most worth labelling: a draw that favours doubt, with each person once.

    It is a draw, since a model learns wrongly from borderline ties alone.
    """
    # Dividing by the ends' ties gives a tour the weight of its people, and not of their pairs.
    doubt = probability * (1 - probability)
    weight = doubt / np.bincount(ends.ravel())[ends].max(axis=1, initial=1)
    luck, doubtful = np.random.default_rng(0).random(len(ends)), np.flatnonzero(doubt > 0)
    keys = pl.select(tie=doubtful, key=pl.Series(luck[doubtful]).log() / weight[doubtful])
    drawn = keys.sort("key", "tie", descending=True)["tie"].head(20 * TIES_TO_LABEL)
    is_new = pl.Series(ends[drawn].ravel()).is_first_distinct().to_numpy()
    chosen = drawn.filter(is_new[::2] & is_new[1::2]).head(TIES_TO_LABEL)
    ranks = pl.repeat(None, len(ends), dtype=pl.Int32, eager=True)
    return ranks.scatter(chosen, np.arange(1, len(chosen) + 1)) if len(chosen) else ranks


@node
def recall_families(name: str) -> list[PastScores | FamiliesModel]:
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
    last = [compute(read_past_scores, run) for run in dict.fromkeys(in_use[-1:] + runs[-1:])]
    if scored := [one for one in last if hasattr(one, "scores")]:
        return [*scored]
    return [FamiliesModel.open(versions.verify(version)) for version in versions.all()[-1:]]


def measure_confidence(ends: np.ndarray, probability: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The chance that a person's best tie inside their family holds, and their best outside not."""
    is_inside = found[ends[:, 0]] == found[ends[:, 1]]
    inside, outside = (np.bincount(found)[found] == 1).astype(float), np.zeros(len(found))
    for best, ties in ((inside, is_inside), (outside, ~is_inside)):
        np.maximum.at(best, ends[ties].ravel(), probability[ties].repeat(2))
    return inside * (1 - outside)


def type_families(members: pl.DataFrame) -> pl.DataFrame:
    """Each `family` with its `family_size` and `family_type`, told by ages, sexes and surnames.

    A gap of 16 years between one member and the next younger starts a generation.
    """
    age, family = pl.col("age"), pl.col("family")
    steps_down = (family == family.shift()) & (age.shift() - age >= GENERATION_YEARS)
    described = (
        with_absent(members, age=pl.Float64, sex=pl.Float64, surname=pl.String)
        .sort("family", "age", descending=True, nulls_last=True)
        .with_columns(generation=steps_down.fill_null(False).cum_sum())
        .group_by("family")
        .agg(
            family_size=pl.len(),
            ages=age.count(),
            youngest=age.min(),
            generations=pl.col("generation").max() - pl.col("generation").min() + 1,
            elders=(pl.col("generation") == pl.col("generation").min()).sum(),
            same_sex=(pl.col("sex").count() == 2) & (pl.col("sex").min() == pl.col("sex").max()),
            surnames_differ=(pl.col("surname").min() != pl.col("surname").max()).fill_null(False),
        )
    )
    size, generations, elders = pl.col("family_size"), pl.col("generations"), pl.col("elders")
    types = [
        ("single", size == 1),
        ("other", pl.col("ages") < size),
        ("three generations", generations >= 3),
        ("parents with children", (generations == 2) & (elders == 2)),
        ("one parent", (generations == 2) & (elders == 1)),
        ("couple", (size == 2) & (pl.col("youngest") >= ADULT_AGE) & ~pl.col("same_sex")),
        ("siblings", (generations == 1) & ~pl.col("surnames_differ")),
    ]
    first_fit = pl.coalesce(
        *(pl.when(fits).then(pl.lit(name)) for name, fits in types), pl.lit("other")
    )
    return described.select("family", "family_size", family_type=first_fit)


def name_families(members: pl.DataFrame, earlier: list[pl.DataFrame]) -> pl.DataFrame:
    """Each `family` with its `family_id`. `earlier` holds past runs' `person_id` and `family_id`.

    An id goes to the family with most of its members, and the first past run has first say. A new
    family's id is a keyed hash of its first member's pseudonym, so a new workspace gives it again.
    """
    named = members.clear().select("family", family_id=pl.lit("", pl.String))
    for past in earlier:
        unnamed = members.join(named, "family", "anti")
        named = pl.concat([named, _inherit(unnamed, past.join(named, "family_id", "anti"))])
    taken = pl.concat([named["family_id"], *(past["family_id"] for past in earlier)])
    seeds = (
        members.join(named, "family", "anti").group_by("family").agg(family_id=pl.min("person_id"))
    )
    while not seeds.is_empty():
        digest = pseudonymise(seeds["family_id"], "family").str.head(ID_DIGITS)
        seeds = seeds.with_columns(family_id="F" + digest)
        is_taken = pl.col("family_id").is_in(taken.implode())
        named, seeds = pl.concat([named, seeds.filter(~is_taken)]), seeds.filter(is_taken)
    return named


def describe_families(families: pl.DataFrame) -> Notes:
    """The report's count of the families, by size and type."""
    size = pl.col("family_size")
    shown = pl.when(size < LARGEST_SHOWN_SIZE).then(pl.format("{} people", size))
    together = families.filter(size > 1).with_columns(
        Members=shown.fill_null(f"{LARGEST_SHOWN_SIZE} or more"), Type="family_type"
    )
    people, members = (int(frame["family_size"].sum()) for frame in (families, together))
    bars = []
    for word, by in (("size", "Members"), ("type", "Type")):
        counts = together.group_by(by).agg(Families=pl.len(), people=size.sum())
        counts = blocks.hide_small_groups(counts.sort(by), "people")
        bars.append(charts.bar_chart(f"Families by {word}", counts, by, "Families"))
    text = (
        f"{members:,} of {people:,} people are in a family of two or more. A size or type with "
        f"under {MIN_GROUP} people is not shown, nor one that would give it away."
    )
    return Notes(
        overview=[blocks.section("Sizes and types", text, *bars, whose=blocks.SCORED)],
        metrics={"families": len(together), "people_in_families": members},
    )


def _inherit(members: pl.DataFrame, past: pl.DataFrame) -> pl.DataFrame:
    """Match families with past ids, the greatest overlap first."""
    overlaps = (
        members.select("person_id", "family")
        .join(past, "person_id")
        .group_by("family", "family_id")
        .agg(pl.len(), pl.min("person_id"))
        .sort("len", "person_id", descending=[True, False])
        .select("family", "family_id")
    )
    matched = [overlaps.clear()]
    while not overlaps.is_empty():
        best = overlaps.filter(
            pl.col("family").is_first_distinct(), pl.col("family_id").is_first_distinct()
        )
        matched.append(best)
        for key in ("family", "family_id"):
            overlaps = overlaps.join(best, key, "anti", maintain_order="left")
    return pl.concat(matched)
