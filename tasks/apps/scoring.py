"""The scores: each target's likeliest class, and a probability for every class."""

import numpy as np
import polars as pl

from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.encoder import ACTIVITY, PROFILE
from wayfolk.models.apps.labels import Prediction, split_joint
from wayfolk.sensitive import MIN_GROUP, SUBJECTS
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.tasks.apps.features import has_apps
from wayfolk.tasks.apps.training import label_people, read_held_out, read_targets
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Results

BATCH_ROWS = 50_000
PREDICTED, HELD_OUT, NO_APPS = "model", "out of fold", "no apps"
WATCHED = ("number of apps", "launches a day", "seconds a day", "usual first use")


def list_classes(holder: Stored) -> dict[str, list[str]]:
    """The classes of each target of a model, and the joint ones."""
    nobody = pl.DataFrame(schema={target.name: pl.Int64 for target in read_targets(holder)})
    return label_people(nobody, holder).with_joint().classes


@stored
def keep_held_out(training: Stored, fits: list[Stored]) -> Parts:
    """The labelled people's out-of-fold probabilities, which are their scores."""
    rows, parts = read_held_out(fits)
    people = training.frame("features")[rows].select("person_id", "_fingerprint")
    chances = {f"chances={target}": matrix for target, matrix in parts[MODEL].items()}
    return {"people/trained": people.hstack(pl.DataFrame(chances))}


def predict_people(people: pl.DataFrame, model: Results) -> Prediction:
    """The model's probabilities, or the prior for people with no apps."""
    priors = model.owner("model/priors").value("model/priors")
    prediction = {name: np.tile(prior, (len(people), 1)) for name, prior in priors.items()}
    targets = read_targets(model.owner("model/targets"))
    if len(priors) > len(targets):
        sizes = {target.name: len(target.classes) for target in targets}
        prediction |= split_joint(prediction[list(priors)[-1]], sizes)
    estimator = model.owner("model/estimator").estimator("model/estimator")
    rows = people.select(has_apps()).to_series().arg_true().to_numpy()
    for start in range(0, len(rows), BATCH_ROWS):
        batch = rows[start : start + BATCH_ROWS]
        for name, chances in estimator.predict_targets(people[batch]).items():
            prediction[name][batch] = chances
    return prediction


@stored
def score_people(shard: Stored, model: list[Stored]) -> Parts:
    """One shard's scores. Whoever was in training, unchanged, keeps their out-of-fold score."""
    results, people = Results(model), shard.frame("features")
    trained = results.owner("people/trained").frame("people/trained")
    known = people.select("person_id", "_fingerprint").with_row_index("row")
    known = known.join(trained, ["person_id", "_fingerprint"])
    is_new = ~pl.col("person_id").is_in(known["person_id"].implode())
    fresh, classes = people.filter(is_new), list_classes(results.owner("model/targets"))
    basis = pl.when(has_apps()).then(pl.lit(PREDICTED)).otherwise(pl.lit(NO_APPS))
    held_out = {name: known[f"chances={name}"].to_numpy() for name in classes}
    scores = [
        tabulate(fresh.select("person_id", basis=basis), predict_people(fresh, results), classes),
        tabulate(known.select("person_id", basis=pl.lit(HELD_OUT)), held_out, classes),
    ]
    return {"scores": pl.concat(scores).sort("person_id")}


def tabulate(
    people: pl.DataFrame, prediction: Prediction, classes: dict[str, list[str]]
) -> pl.DataFrame:
    """`person_id`, then `<target>` and each `<target>=<class>`, then `basis`."""
    columns = []
    for target, names in classes.items():
        chances = prediction[target].reshape(len(people), len(names))
        columns.append(pl.Series(target, names).gather(chances.argmax(axis=1)))
        columns += [
            pl.Series(f"{target}={name}", chances[:, code]) for code, name in enumerate(names)
        ]
    return people.select("person_id").hstack([*columns, people["basis"]])


@stored
def gather_scores(
    scored: list[Stored], shards: list[Stored], to_label: Stored | None = None
) -> Parts:
    """All shards' scores, and what the report says about who was scored."""
    scores = scan_all(scored, "scores")
    if to_label:
        scores = scores.join(
            to_label.scan("out/to_label.csv"), "person_id", "left", maintain_order="left"
        )
    counts = dict(scores.group_by("basis").len().sort("basis").collect().iter_rows())
    sensitive = scan_all(shards, "sensitive").collect().n_unique()
    notes = {
        "people have no apps. They get the prior, with basis 'no apps'.": counts.get(NO_APPS, 0),
        f"apps may tell of {SUBJECTS}, and were left out. To use a category or an app, "
        "name it in `allow_sensitive`.": sensitive,
    }
    watched = pl.selectors.by_name([ACTIVITY + name for name in WATCHED], require_all=False)
    inputs = scan_all(shards, "features")
    inputs = inputs.select(
        watched.name.map(lambda name: name.removeprefix(ACTIVITY)),
        pl.selectors.starts_with(PROFILE),
    )
    return {
        "scores": scores,
        "watched": inputs,
        "findings": [f"{count:,} {note}" for note, count in notes.items() if count],
        "quality": {"people_by_basis": counts, "sensitive_apps": sensitive},
    }


@stored
def summarise_scores(gathered: Stored, model: Stored) -> Parts:
    """A scoring run's headline, and how the people divide among the first targets' classes."""
    scores = gathered.scan("scores")
    people, shown = scores.select(pl.len()).collect().item(), []
    for target in read_targets(model)[:2]:
        sizes = scores.group_by(Class=target.name).len("People").sort("Class").collect()
        large = sizes.filter(pl.col("People") >= MIN_GROUP)
        shown.append(charts.bar_chart(f"Predicted {target.name}", large, "Class", "People"))
    text = f"People by their likeliest class. Groups of under {MIN_GROUP} are not shown."
    return {
        "headline": f"Scored {people:,} people.",
        "metrics": {"people": people},
        "sections": [blocks.section("The scores", text, *shown)],
    }
