"""Judging a stored model, or its past scores, by labels that it never trained on."""

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.storage.tables import Table
from wayfolk.tasks.apps.accuracy import ACCURACY, LOG_LOSS, measure, tabulate_models
from wayfolk.tasks.apps.scoring import predict_people
from wayfolk.tasks.apps.targets import Target, as_labels, encode_targets, name_bands
from wayfolk.tasks.apps.training import read_targets
from wayfolk.tasks.node import stored
from wayfolk.tasks.promotion import list_losses
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Results

_PAST, _PRIOR = "Past scores", "Prior"


@stored
def replay_champion(
    champion: Stored, shards: list[Stored], people: Table, results: list[Stored]
) -> Parts:
    """Each newly labelled person's mean log loss under the model in use and under the new one.

    Only targets whose classes are the same in both can be compared.
    """
    new = Results(results)
    holder, trained = new.holder("model/targets"), new.holder("people/trained")
    targets = [t for t in read_targets(champion) if holder and t in read_targets(holder)]
    if not targets or trained is None:
        return list_losses()
    fresh = trained.frame("people/trained").join(
        champion.frame("people/trained"), "person_id", "anti"
    )
    fresh = fresh.join(encode_targets(people.scan(), targets), "person_id")
    everyone = scan_all(shards, "features")
    features = everyone.join(fresh.lazy(), "person_id").sort("person_id").collect()
    labels, theirs = as_labels(features, targets), predict_people(features, Results([champion]))
    losses, counts = np.zeros((len(features), 2)), np.zeros((len(features), 1))
    for target in labels.codes:
        rows, codes = labels.known(target)
        both = theirs[target], features[f"chances={target}"].to_numpy()
        losses[rows] += np.column_stack([log_losses(codes, chances[rows]) for chances in both])
        counts[rows] += 1
    means = (losses / counts.clip(1))[counts[:, 0] > 0]
    return list_losses(*means.T)


@stored
def judge_past_scores(
    past: Stored, people: Table, names: list[str], bands: dict[str, list[float]]
) -> Parts:
    """Set a past run's probabilities against the labels that `people` has now."""
    scores, measured = past.frame("scores"), {}
    for name in names:
        columns = [column for column in scores.columns if column.startswith(f"{name}=")]
        classes = [column.removeprefix(f"{name}=") for column in columns]
        if len(classes) < 2:
            continue
        target = Target(name, classes, bands.get(name, []), has_pool=classes[-1].lower() == "other")
        if target.bands and name_bands(target.bands) != classes:
            continue
        truth = encode_targets(people.scan(), [target]).drop_nulls()
        judged = scores.select("person_id", *columns).join(truth, "person_id").sort("person_id")
        if len(judged) >= MIN_GROUP:
            codes, chances = (
                judged[name].to_numpy(),
                judged.select(columns).cast(pl.Float64).to_numpy(),
            )
            prior = np.tile(
                np.bincount(codes, minlength=len(classes)) / len(codes), (len(codes), 1)
            )
            measured[name] = measure(codes, {_PAST: chances, _PRIOR: prior})
    if not measured:
        raise InputError(
            f"{people.source}: under {MIN_GROUP} of the people who were scored have a label in one "
            "of the scores' classes. Add their labels to the job's `people` input."
        )
    sentences = [
        f"For {name}, the scores of {result['people']:,} people had log loss "
        f"{result['comparison'][_PAST][LOG_LOSS]['value']:.3f} against the prior's "
        f"{result['comparison'][_PRIOR][LOG_LOSS]['value']:.3f}, and were right for "
        f"{result['comparison'][_PAST][ACCURACY]['value']:.0%}."
        for name, result in measured.items()
    ]
    tables = [tabulate_models(result, [_PAST, _PRIOR], name) for name, result in measured.items()]
    text = "The prior is the classes' shares among these people."
    return {
        "headline": " ".join(sentences),
        "metrics": {"targets": measured},
        "sections": [blocks.section("The scores against today's labels", text, *tables)],
    }
