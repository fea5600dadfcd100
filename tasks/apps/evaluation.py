"""How good the probabilities are: out of fold, and against labels that came later."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.methods import ABLATION, LOGISTIC, PRIOR
from wayfolk.models.losses import log_losses
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import Table
from wayfolk.tasks import metrics
from wayfolk.tasks.apps.features import People
from wayfolk.tasks.apps.model import PROBABILITIES, ROW_KEYS, AppsModel
from wayfolk.tasks.apps.targets import (
    POOLED,
    Target,
    describe_classes,
    encode_targets,
    name_bands,
    name_codes,
)
from wayfolk.tasks.apps.training import HeldOut, Split, read_held_out
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.evaluation import MIN_CLASS
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Model, Notes, Result, Verdict
from wayfolk.tasks.runs import Version

LOG_LOSS, ACCURACY, AUC = "Log loss", "Accuracy", "AUC"
_TABLES = "AUC, recall and F1 are means over the classes. Brackets hold 95% intervals."


@dataclass(frozen=True)
class Measured:
    """One target's metrics by model, ours first. With too few people to tell there are none."""

    people: int
    comparison: dict[str, Any] = field(default_factory=dict)
    class_averages: dict[str, dict[str, float]] = field(default_factory=dict)

    def value(self, metric: str, model: str | None = None) -> float:
        return self.comparison[model or next(iter(self.comparison))][metric]["value"]

    def find_standing(self, *baselines: str) -> tuple[str, metrics.Standing]:
        known = [name for name in baselines if name in self.comparison]
        return metrics.find_standing(self.comparison, LOG_LOSS, known, higher_is_better=False)

    def beats_guessing(self, metric: str) -> bool:
        standing = metrics.find_standing(self.comparison, metric, [PRIOR], metric != LOG_LOSS)
        return standing[1] is metrics.Standing.BEATS

    def tabulate(self, names: list[str], title: str) -> blocks.Block | None:
        more = {
            metric: {name: self.class_averages[name][metric] for name in names}
            for metric in (AUC, "Recall", "F1")
            if metric not in self.comparison[names[0]]
        }
        return blocks.comparison_table({name: self.comparison[name] for name in names}, title, more)


def measure(
    codes: np.ndarray, models: dict[str, np.ndarray], groups: np.ndarray, seed: int = 0
) -> Measured:
    """Log loss and accuracy with intervals; and AUC, recall and F1, averaged over the classes."""
    sizes = np.bincount(codes[np.unique(groups, return_index=True)[1]], minlength=1)
    if sizes.sum() - max(sizes.max(), MIN_CLASS) < MIN_CLASS:
        return Measured(len(codes))
    measures, averages, everyone, seen = {}, {}, np.ones(len(codes)), np.unique(codes)
    for name, probabilities in models.items():
        best = probabilities.argmax(axis=1)
        measures[name] = {
            LOG_LOSS: metrics.mean(log_losses(codes, probabilities)),
            ACCURACY: metrics.mean(best == codes),
        }
        aucs = [metrics.auc(codes == code, probabilities[:, code]) for code in seen]
        f1s = [metrics.f1(codes == code, best == code) for code in seen]
        if probabilities.shape[1] == 2:
            measures[name][AUC] = aucs[-1]
        averages[name] = {
            AUC: metrics.average(aucs)(everyone),
            "Recall": float(np.mean([(best[codes == code] == code).mean() for code in seen])),
            "F1": metrics.average(f1s)(everyone),
        }
    return Measured(len(codes), metrics.compare(measures, len(codes), groups, seed), averages)


@cached_task(version=2)
def evaluate_model(split: Split, held_out: list[HeldOut]) -> Verdict:
    """Set the model beside its parts and its baselines, on people whom none of them saw."""
    rows, parts = read_held_out(held_out)
    labels, groups = split.shown_labels().with_joint()[rows], split.rows["_group"].to_numpy()[rows]
    ours, settings = f"Wayfolk ({split.settings.method})", split.settings
    parts, measured, sections = {ours: parts.pop(MODEL)} | parts, {}, []
    for target, classes in labels.classes.items():
        known, codes = labels.known(target)
        models = {name: part[target][known] for name, part in parts.items() if target in part}
        measured[target] = measure(codes, models, groups[known], settings.seed)
        if measured[target].comparison:
            sections.append(_show(target, measured[target], codes, models[ours], classes))
    how = (
        f"Each of {len(rows):,} labelled people was predicted by a model that never saw their "
        f"label, in {len(split.folds())} folds."
    )
    notes = _summarise(measured, settings.targets, blocks.TESTED, how).mind_leaks(split.leaks)
    doubts = [
        said for one in split.targets for said in describe_classes(split.codes[one.name], one)
    ]
    doubts.append(
        "The test was on people with labels. If those without differ from them, the model may "
        "be wrong more often."
    )
    return Verdict(notes=notes + Notes(doubts=doubts, sections=sections))


@cached_task(version=1)
def recall_advice(version: Version) -> Result:
    """A model of format 1 kept no warnings or advice, but the figures that they follow from."""
    if version.record["format"] > 1:
        return Result()
    tested, targets = version.record["metrics"]["targets"], version.record["job"]["targets"]
    told = {name: Measured(tested[name]["people"], tested[name]["comparison"]) for name in targets}
    return Result(notes=_advise(told, []).mind_leaks(Model.open(version.folder).leaks))


@cached_task(version=1)
def join_outcomes(
    past: PastScores, table: Table, names: list[str], bands: dict[str, list[float]]
) -> Outcomes:
    """A past run's `probabilities` beside each label that `people` has now."""
    scores, judged = with_absent(past.scores, _fingerprint=pl.UInt64).collect(), []
    for name in names:
        columns = [column for column in scores.columns if column.startswith(f"{name}=")]
        classes = [column.removeprefix(f"{name}=") for column in columns]
        if len(classes) < 2 or (name in bands and name_bands(bands[name]) != classes):
            continue
        target = Target(name, classes, bands.get(name, []), has_pool=classes[-1].lower() == POOLED)
        probabilities = pl.concat_list(pl.selectors.by_name(columns).cast(pl.Float64))
        rows = scores.select(ROW_KEYS, probabilities=probabilities).sort("person_id")
        judged.append(target.join_labels(rows, encode_targets(table.scan(), [target])))
    if not judged:
        raise InputError("That run scored other classes than the job's `targets` and `bands` make.")
    return Outcomes(rows=pl.concat(judged))


@cached_task(version=2)
def judge_scores(outcomes: Outcomes, as_of: date) -> Result:
    """Set a past run's probabilities against the labels, and against the classes' shares."""
    # A few equal rows may be copies, so they count as one.
    is_few = pl.len().over("_fingerprint") < MIN_GROUP
    is_copied = is_few & pl.col("_fingerprint").is_not_null()
    group = pl.when(is_copied).then(pl.min("person_id").over("_fingerprint")).otherwise("person_id")
    measured = {}
    for (target,), rows in outcomes.rows.partition_by("target", as_dict=True).items():
        codes, size = rows["_code"].to_numpy(), len(rows["probabilities"][0])
        models = {
            "Past scores": rows["probabilities"].list.to_array(size).to_numpy(),
            PRIOR: np.tile(np.bincount(codes, minlength=size) / len(codes), (len(codes), 1)),
        }
        measured[target] = measure(codes, models, rows.select(group).to_series().to_numpy())
    how = f"Only labels that are new to the model count. {_TABLES}"
    subject = (
        f"The predictions of {as_of}, for {blocks.list_names(list(measured))}, are set against the "
        f"labels that {outcomes.rows['person_id'].n_unique():,} people have now."
    )
    tables = [m.tabulate(list(m.comparison), name) for name, m in measured.items() if m.comparison]
    notes = _summarise(measured, list(measured), blocks.FOLLOWED_UP, how, *tables)
    return Result(notes=notes + Notes(subject=subject))


@cached_task(version=1)
def compare_losses(
    shards: list[People], table: Table, champion: AppsModel, new: AppsModel
) -> Outcomes:
    """Both models' log loss on each label. The new model's probabilities are out of fold."""
    targets = [target for target in champion.targets if target in new.targets]
    if not targets:
        raise InputError("No target has the same classes in both models.")
    people = pl.concat(shard.rows for shard in shards).join(new.trained.lazy(), "person_id", "semi")
    theirs, judged = champion.predict(people.sort("person_id").collect()), []
    codes, names = encode_targets(table.scan(), targets), ("champion", "challenger")
    for target in targets:
        ours = new.trained.select("person_id", challenger=PROBABILITIES + target.name)
        rows = theirs.select(ROW_KEYS, champion=PROBABILITIES + target.name).join(ours, "person_id")
        rows = target.join_labels(rows, codes)
        losses = {n: log_losses(rows["_code"].to_numpy(), rows[n].to_numpy()) for n in names}
        judged.append(rows.with_columns(**losses))
    return Outcomes(rows=pl.concat(judged))


def _summarise(
    measured: dict[str, Measured],
    targets: list[str],
    whose: str,
    how: str,
    *tables: blocks.Block | None,
) -> Notes:
    """The top of a report: each target's accuracy, and its log loss against the baselines."""
    told = {name: measured[name] for name in targets if measured[name].comparison}
    untold = [name for name in targets if name not in told]
    rows, figures = [], []
    for name, result in told.items():
        right, guessed = result.value(ACCURACY), result.value(ACCURACY, PRIOR)
        note = f"of {result.people:,} people; always guessing the commonest: {guessed:.0%}"
        figures.append(blocks.figure(f"Right about {name}", f"{right:.0%}", note))
        best = result.find_standing(PRIOR, LOGISTIC)[0]
        rows.append(
            {
                "Target": name,
                "Labelled people": result.people,
                LOG_LOSS: result.value(LOG_LOSS),
                "Best baseline's log loss": result.value(LOG_LOSS, best),
                ACCURACY: right,
                "Prior's accuracy": guessed,
            }
        )
    text = (
        f"{how} Log loss measures the probabilities, and decides which model beats which: lower is "
        "better. The prior is what guessing by the classes' sizes gives."
    )
    section = blocks.section(
        "How good the model is", text, blocks.table(rows), *tables, whose=whose
    )
    return _advise(told, untold) + Notes(
        _write_headline(told, untold),
        blocks.figures(whose, *figures),
        sections=[section] if told else [],
        metrics={"targets": measured},
    )


def _write_headline(told: dict[str, Measured], untold: list[str]) -> str:
    sentences = []
    standings: dict[metrics.Standing, list[str]] = {}
    for name, result in told.items():
        standings.setdefault(result.find_standing(PRIOR, LOGISTIC)[1], []).append(name)
    for standing, names in standings.items():
        sentences.append(
            f"On {blocks.list_names(names)}, the model {standing} the best simple alternative."
        )
    if told:
        shares = "; ".join(
            f"{name} {result.value(ACCURACY):.0%} against {result.value(ACCURACY, PRIOR):.0%}"
            for name, result in told.items()
        )
        sentences.append(
            f"How often it was right on labels that it had not seen, against always guessing the "
            f"commonest answer: {shares}."
        )
    if untold:
        sentences.append(
            f"There are too few labels to tell how good the model is on {blocks.list_names(untold)}"
            f": a test needs {2 * MIN_CLASS} people, and {MIN_CLASS} outside the commonest class."
        )
    return " ".join(sentences)


def _advise(told: dict[str, Measured], untold: list[str]) -> Notes:
    """What each target is good for: its likeliest class, only its probabilities, or nothing."""
    useless = [name for name, result in told.items() if not result.beats_guessing(LOG_LOSS)]
    useful = [name for name in told if name not in useless]
    sure = [name for name in useful if told[name].beats_guessing(ACCURACY)]
    uses = {
        "Use the predicted {} to choose groups of people. For a surer group, take "
        "those with the highest probability of a class.": sure,
        "For {}, use the probabilities only, to rank people. The likeliest class is not clearly "
        "right more often than always guessing the commonest.": [
            n for n in useful if n not in sure
        ],
        "Do not use the predicted {}. Train again with more labels or richer data.": useless,
        "Label more people before you rely on the predicted {}.": untold,
    }
    return Notes(
        advice=[text.format(blocks.list_names(names)) for text, names in uses.items() if names],
        alerts=[
            f"For {name}, the model is not clearly better than guessing by the classes' sizes."
            for name in useless
        ],
    )


def _show(
    target: str, result: Measured, codes: np.ndarray, probabilities: np.ndarray, classes: list[str]
) -> blocks.Section:
    names, best = list(result.comparison), probabilities.argmax(axis=1)
    ablated = [name for name in names if name.startswith(ABLATION)]
    cells = pl.DataFrame({"True": codes, "Predicted": best}).group_by(pl.all()).len("People")
    cells = blocks.hide_small_groups(cells.sort(pl.all()), "People", "Predicted")
    confusion = cells.with_columns(name_codes(pl.col("True", "Predicted"), classes))
    return blocks.section(
        f"Predicting {target}",
        f"{_TABLES} Groups of under {MIN_GROUP} people are not shown, nor those that would give "
        "one away. Where the line follows the dashes, stated probabilities come true.",
        result.tabulate([name for name in names if name not in ablated], "Against other models"),
        result.tabulate(names[:1] + ablated, "Leaving features out") if ablated else None,
        charts.confusion_chart(confusion, classes),
        charts.calibration_chart(probabilities.max(axis=1), best == codes),
        whose=blocks.TESTED,
    )
