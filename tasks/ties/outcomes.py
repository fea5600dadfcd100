"""Judging a stored model, or its past scores, by labels that it never had."""

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.families.network import UNKNOWN
from wayfolk.models.losses import log_losses
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks import evaluation
from wayfolk.tasks.node import stored
from wayfolk.tasks.promotion import list_losses
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Results
from wayfolk.tasks.ties.building import name_ends, read_network
from wayfolk.tasks.ties.scoring import infer_ties

_PAIR = ["person_a", "person_b"]


@stored
def replay_champion(champion: Stored, described: Stored, results: list[Stored]) -> Parts:
    """Both models' log loss on the labelled ties that the champion never trained on."""
    network = read_network(described)
    replayed = name_ends(network.ends, described.frame("roster")).with_columns(
        champion=infer_ties(champion, network)
    )
    challenger = Results(results).holder("people/labels") or champion
    fresh = (
        challenger.frame("people/labels")
        .rename({"held_out": "challenger"})
        .join(champion.frame("people/labels"), _PAIR, "anti")
        .join(replayed, _PAIR)
        .sort(_PAIR)
    )
    truth, chances = fresh["label"].to_numpy(), fresh.select("champion", "challenger").to_numpy()
    return list_losses(*(log_losses(truth, column) for column in chances.T))


@stored
def judge_past_scores(past: Stored, described: Stored, labelled: Stored) -> Parts:
    """Set a past run's ties and families against the ties that have been labelled since."""
    network, known = read_network(described), labelled.array("ties")
    has_surnames = "same_surname" in network.names
    families = past.frame("scores").select("person_id", "family_id")
    judged = (
        name_ends(network.ends, described.frame("roster"))
        .with_columns(
            truth=known,
            same_surname=network.column("same_surname") == 1 if has_surnames else False,
        )
        .filter(pl.col("truth") != UNKNOWN)
        .join(past.frame("ties"), _PAIR)
        .filter(pl.col("label").is_null())
        .join(families, left_on="person_a", right_on="person_id")
        .join(families, left_on="person_b", right_on="person_id", suffix="_b")
        .sort(_PAIR)
    )
    if judged.is_empty():
        raise InputError(
            "No tie of that run has been labelled since. Add the newly known ties or families to "
            "[inputs.labels]: those that the model was given cannot test it."
        )
    baselines = {"Everyone who is tied": np.ones(len(judged))}
    baselines |= {"Same surname": judged["same_surname"].to_numpy()} if has_surnames else {}
    answers = {
        "Past families": (judged["family_id"] == judged["family_id_b"]).to_numpy(),
        "Past ties, at 0.5": (judged["probability"] >= 0.5).to_numpy(),
    } | baselines
    truth = judged["truth"].to_numpy()
    models = {
        name: {"F1": evaluation.f1(truth, said), "Accuracy": evaluation.mean(truth == said)}
        for name, said in answers.items()
    }
    comparison = evaluation.compare(
        models, len(judged), judged["family_id"].rank("dense").to_numpy()
    )
    text = "Each tie that was unlabelled then and is labelled now: were its two people one family?"
    return {
        "headline": f"On {len(judged):,} newly labelled ties, the past families have an F1 of "
        f"{comparison['Past families']['F1']['value']:.3f}. "
        + evaluation.verdict(comparison, "F1", list(baselines)),
        "metrics": {"comparison": comparison, "ties": len(judged)},
        "sections": [
            blocks.section("What is known now", text, blocks.comparison_table(comparison))
        ],
    }
