"""The scores: each target's likeliest class, and a probability for every class."""

import polars as pl
from polars import selectors

from wayfolk.models.apps.encoder import ACTIVITY, PROFILE
from wayfolk.sensitive import MIN_GROUP, SUBJECTS
from wayfolk.tasks.apps.explaining import LabelPlan
from wayfolk.tasks.apps.features import People
from wayfolk.tasks.apps.model import HAS_APPS, PROBABILITIES, ROW_KEYS, AppsModel
from wayfolk.tasks.apps.targets import as_labels, name_codes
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


@cached_task(version=1)
def gather_scores(scored: list[Scored], shards: list[People], plan: LabelPlan | None) -> Scores:
    """All shards' scores, and what the report says about who was scored."""
    scores = pl.concat(shard.rows for shard in scored)
    if plan:
        scores = scores.join(plan.to_label, "person_id", "left", maintain_order="left")
    counts = dict(scores.group_by("basis").len().sort("basis").collect().iter_rows())
    sensitive = pl.concat(shard.sensitive for shard in shards).n_unique()
    sentences = {
        "people have no apps. They get the prior, with basis 'no apps'.": counts.get(NO_APPS, 0),
        f"apps may tell of {SUBJECTS}, and were left out. To use a category or an app, "
        "name it in `allow_sensitive`.": sensitive,
    }
    activity = selectors.by_name([ACTIVITY + name for name in MAIN_INPUTS], require_all=False)
    main_inputs = pl.concat(shard.rows for shard in shards).select(
        activity.name.map(lambda name: name.removeprefix(ACTIVITY)), selectors.starts_with(PROFILE)
    )
    notes = Notes(
        findings=[f"{count:,} {text}" for text, count in sentences.items() if count],
        quality={"people_by_basis": counts, "sensitive_apps": sensitive},
    )
    rows = scores.drop("_fingerprint")
    return Scores(rows=rows, everyone=scores, main_inputs=main_inputs, notes=notes)


@cached_task(version=1)
def summarise_scores(scores: Scores, model: AppsModel) -> Result:
    """A scoring run's headline, and how the people divide among the first targets' classes."""
    people, shown = scores.rows.select(pl.len()).collect().item(), []
    for target in model.targets[:2]:
        sizes = scores.rows.group_by(Class=target.name).len("People").sort("Class").collect()
        large = sizes.filter(pl.col("People") >= MIN_GROUP)
        shown.append(charts.bar_chart(f"Predicted {target.name}", large, "Class", "People"))
    text = f"People by their likeliest class. Groups of under {MIN_GROUP} are not shown."
    sections = [blocks.section("The scores", text, *shown)]
    notes = Notes(f"Scored {people:,} people.", sections=sections, metrics={"people": people})
    return Result(notes=notes)
