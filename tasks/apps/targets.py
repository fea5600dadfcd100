"""From the text in the targets' columns to classes."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from zlib import crc32

import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.apps.labels import UNLABELLED, Labels
from wayfolk.schemas import AS_WRITTEN
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import Table, Tables

MIN_CLASS = 5  # labels; one for each fold
MAX_CLASSES = 100
MANY_NUMBERS = 12
MIN_LABELS = 30
POOLED = "other"
_AGES = (0, 130)


@dataclass(frozen=True)
class Target:
    """An attribute and its classes."""

    name: str
    classes: list[str]
    bands: list[float] = field(default_factory=list)
    is_ordered: bool = False
    has_pool: bool = False  # whether the last class takes every value that has none of its own
    # For the report. `classes` name columns of the scores, so they keep the reader's tidying.
    spellings: list[str] = field(default_factory=list, compare=False)

    @property
    def shown_classes(self) -> list[str]:
        return self.spellings or self.classes

    def encode(self) -> pl.Expr:
        """The position of each text among the classes; null where it is empty or fits none."""
        text = pl.col(self.name)
        if self.bands:
            number = _as_number(text)
            number = (
                pl.when(number.is_between(*_AGES)).then(number) if self.name == "age" else number
            )
            code = pl.sum_horizontal((number >= start for start in self.bands), ignore_nulls=False)
            return code.cast(pl.Int64).alias(self.name)
        known = pl.select(_fold(pl.lit(pl.Series(self.classes)))).to_series()
        rest = len(self.classes) - 1 if self.has_pool else None
        code = _fold(text).replace_strict(
            known, range(len(known)), default=rest, return_dtype=pl.Int64
        )
        return pl.when(_fold(text) != "").then(code).alias(self.name)

    def join_labels(self, rows: pl.DataFrame, codes: pl.DataFrame) -> pl.DataFrame:
        """The labelled of `rows`, with each one's `_code` and the columns of a backtest."""
        known = codes.select("person_id", _code=self.name).drop_nulls()
        return rows.join(known, "person_id", maintain_order="left").with_columns(
            # A row that was learnt for one target is no copy for another.
            pl.col("_fingerprint") ^ crc32(self.name.encode()),
            target=pl.lit(self.name),
            _label=name_codes(pl.col("_code"), self.classes),
        )


def name_codes(codes: pl.Expr, classes: list[str]) -> pl.Expr:
    return codes.replace_strict(range(len(classes)), classes, return_dtype=pl.String)


def name_bands(starts: list[float]) -> list[str]:
    """Name the bands that these numbers start.

    >>> name_bands([23, 30, 40])
    ['under 23', '23-29', '30-39', '40+']
    """
    are_whole = all(float(start).is_integer() for start in starts)
    middle = [
        f"{low:.12g}-{high - 1:.12g}" if are_whole else f"{low:.12g} to under {high:.12g}"
        for low, high in pairwise(starts)
    ]
    return [f"under {starts[0]:.12g}", *middle, f"{starts[-1]:.12g}+"]


def define_target(texts: pl.Series, bands: list[float], source: str) -> tuple[Target, int]:
    """A column's classes, each in its commonest spelling, and how many rare ones were pooled."""
    name, text = texts.name, pl.col("text")
    values = texts.str.strip_chars().to_frame("text").filter(text != "")
    if bands:
        if 2 * values.select(_as_number(text).count()).item() < len(values):
            raise InputError(
                f"{source}: most values of '{name}' are not numbers, so `bands` cannot cut them.\n"
                f"If they are classes already, remove bands.{name} from the job file."
            )
        return Target(name, name_bands(bands), bands, is_ordered=True), 0
    spellings = values.group_by("text").len().sort("len", "text", descending=[True, False])
    classes = spellings.group_by(folded=_fold(text)).agg(text.first(), pl.col("len").sum())
    classes = classes.with_columns(number=_as_number(text)).sort(
        "number", "folded", nulls_last=True
    )
    rare = classes.filter(pl.col("len") < MIN_CLASS)
    has_pool = len(rare) > 1 and len(values) >= MIN_LABELS
    common = classes.filter(pl.col("len") >= MIN_CLASS) if has_pool else classes
    is_pool = (pl.col("folded") == POOLED) & has_pool
    pool = (common.filter(is_pool)["text"].to_list() or [POOLED]) if has_pool else []
    names = common.filter(~is_pool)["text"].to_list() + pool
    if len(names) > MAX_CLASSES or (has_pool and len(names) < 2):
        raise InputError(
            f"{source}: '{name}' has {len(classes):,} different values. A target needs from 2 to "
            f"{MAX_CLASSES} classes with {MIN_CLASS} labels each.\nGroup the values, or cut a "
            f"number into bands in the job file:  bands.{name} = [23, 30, 40]"
        )
    is_ordered = common["number"].null_count() == 0
    return Target(name, names, [], is_ordered, has_pool), len(rare) * has_pool


def add_spellings(target: Target, people: pl.LazyFrame) -> Target:
    """Name each class as the file most often does, such as `$50,000` for `50000`."""
    written = pl.col(target.name + AS_WRITTEN).str.strip_chars()
    rows = people.select(code=target.encode(), text=written).drop_nulls()
    commonest = dict(rows.group_by("code").agg(pl.col("text").mode().min()).collect().rows())
    named = len(target.classes) - 1 if target.has_pool else len(target.classes)
    spellings = [commonest[code] for code in range(named)] + target.classes[named:]
    return replace(target, spellings=spellings)


def join_answers(tables: Tables) -> Table:
    """The rows that hold labels: those of `people`, and below them those of `answers`."""
    people, answers = tables["people"], tables.get("answers")
    return replace(people, parts=people.parts + answers.parts) if answers else people


def define_targets(
    people: Table, names: list[str], bands: dict[str, list[float]]
) -> tuple[list[Target], list[str]]:
    """The targets, and what the report says of labels that were pooled or lost."""
    texts, targets, findings = people.scan().select("person_id", *names).unique().collect(), [], []
    for name in names:
        target, pooled = define_target(texts[name], bands.get(name, []), people.source)
        targets.append(target if target.bands else add_spellings(target, people.scan()))
        kept = encode_targets(texts.lazy(), [target])[name].count()
        lost = texts.drop_nulls(name)["person_id"].n_unique() - kept
        pool = target.classes[-1] if pooled else POOLED
        sentences = {
            "labels were not used: they fit no band, or one person's rows disagree.": lost,
            f"classes with under {MIN_CLASS} labels were pooled as '{pool}'.": pooled,
        }
        findings += [f"{name}: {count:,} {text}" for text, count in sentences.items() if count]
    return targets, findings


def encode_targets(people: pl.LazyFrame, targets: list[Target]) -> pl.DataFrame:
    """Each `person_id` and their class codes. Rows of one person that disagree give no label."""
    codes = people.select("person_id", *(target.encode() for target in targets))
    columns = [pl.col(target.name) for target in targets]
    agreed = [pl.when(column.min() == column.max()).then(column.min()) for column in columns]
    return codes.group_by("person_id").agg(agreed).collect()


def as_labels(codes: pl.DataFrame, targets: list[Target], wants_joint: bool = False) -> Labels:
    return Labels(
        {target.name: codes[target.name].fill_null(UNLABELLED).to_numpy() for target in targets},
        {target.name: target.classes for target in targets},
        frozenset(target.name for target in targets if target.is_ordered),
        wants_joint,
    )


def refuse_too_few(codes: pl.Series, source: str) -> None:
    """Stop unless a target has enough labels to learn from and to evaluate on."""
    if codes.count() < MIN_LABELS:
        raise InputError(
            f"{source}: {codes.count():,} people with apps have a label for '{codes.name}', and "
            f"evaluating a model needs at least {MIN_LABELS}. Label {MIN_LABELS - codes.count()} "
            "more, or take it out of `targets`. Copies count once.\nIf more are labelled, see that "
            "ids are spelt the same in every input: `wayfolk check` shows how each was read."
        )
    if codes.drop_nulls().n_unique() < 2:
        raise InputError(
            f"{source}: every label of '{codes.name}' is in one class, so there is nothing to "
            "learn. Add people of another class, or take it out of `targets`."
        )


def describe_classes(codes: pl.Series, target: Target) -> list[str]:
    """What the report says of rare classes. It names none, since they are small groups."""
    sizes = codes.drop_nulls().value_counts(name="_people")["_people"]
    small = len(target.classes) - (sizes >= MIN_GROUP).sum()
    is_unbanded = target.is_ordered and not target.bands
    notes = {
        f"{small} of {len(target.classes)} classes have under {MIN_GROUP} labels. Their "
        "probabilities are rough.": small,
        f"each of its {len(target.classes)} numbers is a class of its own. To predict ranges, "
        f"set `bands.{target.name}` in the job.": is_unbanded
        and len(target.classes) > MANY_NUMBERS,
    }
    return [f"{target.name}: {note}" for note, count in notes.items() if count]


def _as_number(text: pl.Expr) -> pl.Expr:
    number = text.str.strip_chars().str.replace(r"^(-?\d+),(\d{1,2})$", "${1}.${2}")
    number = number.cast(pl.Float64, strict=False)
    return pl.when(number.is_finite()).then(number)


def _fold(text: pl.Expr) -> pl.Expr:
    """`M`, `m` and ` M` are one class, and so are `5` and `5.0`."""
    folded = text.str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    return folded.str.replace(r"^(-?\d+)[.,]0$", "${1}")
