"""The scores: each target's likeliest class, and a probability for every class."""

import polars as pl
from polars import selectors

from wayfolk.models.apps.encoder import ACTIVITY, PROFILE
from wayfolk.sensitive import MIN_GROUP, SUBJECTS
from wayfolk.tasks.apps.explaining import LabelPlan
from wayfolk.tasks.apps.features import People
from wayfolk.tasks.apps.model import HAS_APPS, PROBABILITIES, ROW_KEYS, AppsModel
from wayfolk.tasks.apps.targets import Target, as_labels, name_codes
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result, Scores

PREDICTED, HELD_OUT, NO_APPS = "model", "out of fold", "no apps"
MAIN_INPUTS = ("number of apps", "launches a day", "seconds a day", "usual first use")


class Scored(Result):
    rows: pl.LazyFrame  # `ROW_KEYS`, then `<target>` and each `<target>=<class>`, then `basis`


@cached_task(version=1)
def score_people(shard: People, model: AppsModel) -> Scored:
    """One shard's scores. Whoever was in training, unchanged, keeps their out-of-fold score."""
    people, targets = shard.rows.collect(), model.targets
    known = model.trained.join(people, ROW_KEYS, "semi").with_columns(basis=pl.lit(HELD_OUT))
    fresh = people.join(known, "person_id", "anti", maintain_order="left")
    basis = fresh.select(basis=pl.when(HAS_APPS).then(pl.lit(PREDICTED)).otherwise(pl.lit(NO_APPS)))
    rows = pl.concat([model.predict(fresh).hstack(basis), known], how="diagonal")
    nobody = pl.DataFrame(schema={target.name: pl.Int64 for target in targets})
    labels, columns = as_labels(nobody, targets, len(model.priors) > len(targets)), []
    for target, classes in labels.with_joint().classes.items():
        probabilities = pl.col(PROBABILITIES + target).arr
        columns.append(name_codes(probabilities.arg_max(), classes).alias(target))
        columns += [probabilities.get(k).alias(f"{target}={one}") for k, one in enumerate(classes)]
    return Scored(rows=rows.lazy().select(*ROW_KEYS, *columns, "basis").sort("person_id"))


@cached_task(version=2)
def gather_scores(scored: list[Scored], shards: list[People], plan: LabelPlan | None) -> Scores:
    """All shards' scores, and what the report says about who was scored."""
    scores = pl.concat(shard.rows for shard in scored)
    if plan:
        scores = scores.join(
            plan.to_label.select("person_id", "label_priority"),
            "person_id",
            "left",
            maintain_order="left",
        )
    counts = dict(scores.group_by("basis").len().sort("basis").collect().iter_rows())
    sensitive = pl.concat(shard.sensitive for shard in shards).n_unique()
    finding = (
        f"{sensitive:,} apps may tell of {SUBJECTS}, and were left out. To use a category or an "
        "app, name it in `allow_sensitive`."
    )
    activity = selectors.by_name([ACTIVITY + name for name in MAIN_INPUTS], require_all=False)
    main_inputs = pl.concat(shard.rows for shard in shards).select(
        activity.name.map(lambda name: name.removeprefix(ACTIVITY)), selectors.starts_with(PROFILE)
    )
    notes = Notes(
        findings=[finding] if sensitive else [],
        quality={"people_by_basis": counts, "sensitive_apps": sensitive},
    )
    rows = scores.drop("_fingerprint")
    return Scores(
        rows=rows,
        everyone=scores,
        covers=["people", "installs"],
        main_inputs=main_inputs,
        notes=notes,
    )


@cached_task(version=2)
def summarise_scores(scores: Scores, model: AppsModel) -> Result:
    """Who was scored, and how they divide among each target's classes."""
    counts, names = scores.notes.quality["people_by_basis"], [one.name for one in model.targets]
    people, shown = sum(counts.values()), []
    doubts = ["A prediction is a guess about a person, and no fact. Do not address anyone by it."]
    for target in model.targets:
        place = pl.col("Class").cast(pl.Enum(target.classes))
        sizes = scores.rows.group_by(Class=target.name).len("People").sort(place).collect()
        named = pl.col("Class").replace(target.classes, target.shown_classes)
        large = blocks.hide_small_groups(sizes, "People").with_columns(named)
        shown.append(charts.bar_chart(f"Predicted {target.name}", large, "Class", "People"))
        doubts += _doubt_missing_classes(target, model.priors[target.name], sizes)
    text = (
        "People by their likeliest class. These are no estimate of the classes' true sizes, since "
        f"common classes are predicted too often. Groups of under {MIN_GROUP} are not shown, nor "
        "those that would give one away."
    )
    figures = [blocks.figure("People scored", f"{people:,}")]
    if known := counts.get(HELD_OUT):
        note = "each was predicted without their own label"
        figures.append(blocks.figure("Labelled in training", f"{known:,}", note))
    if unknown := counts.get(NO_APPS):
        figures.append(blocks.figure("With no apps", f"{unknown:,}", "all get the same guess"))
        doubts.append(
            f"{unknown:,} people have no apps, so they get only the classes' shares in training. "
            f"Their `basis` is '{NO_APPS}'."
        )
    notes = Notes(
        subject=f"The {blocks.list_names(names)} of {people:,} people, predicted from their apps.",
        figures=blocks.figures(blocks.SCORED, *figures),
        doubts=doubts,
        overview=[blocks.section("How the people divide", text, *shown, whose=blocks.SCORED)],
        metrics={"people": people},
    )
    return Result(notes=notes)


def _doubt_missing_classes(target: Target, prior: list[float], sizes: pl.DataFrame) -> list[str]:
    """A class that many people are in may still be nobody's likeliest."""
    people = int(sizes["People"].sum())
    missing = [
        f"'{shown}'"
        for name, shown, share in zip(target.classes, target.shown_classes, prior, strict=True)
        if name not in sizes["Class"] and share * people >= MIN_GROUP
    ]
    doubt = (
        f"For {target.name}, the model never predicts {blocks.list_names(missing)}, though "
        "training had such people. To find them, sort by the probability of the class."
    )
    return [doubt] if missing else []
