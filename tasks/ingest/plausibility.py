"""Checking a reading against sense. Where it gives nonsense, the message has the key to add."""

from collections import Counter
from itertools import accumulate

from wayfolk.errors import InputError
from wayfolk.schemas import DATED_KINDS, fold_header
from wayfolk.tasks.ingest import marks
from wayfolk.tasks.ingest.plan import Surveyed
from wayfolk.tasks.ingest.quality import InputRead
from wayfolk.tasks.ingest.rewriting import UNITS

ENOUGH_CELLS = 20  # fewer tell nothing of a file, and a few people may be scored whatever they have
STRANGE_SHARE = 0.01
AHEAD_SHARE = 0.02
PLACEHOLDER_SHARE, PLACEHOLDER_CELLS = 0.02, 5
FAR_YEARS = 10
_YEAR_MS = 31_556_952_000


def refuse_unmapped(files: list[Surveyed]) -> None:
    """Stop where a column that is not read would change what the rows mean."""
    for file in files:
        request = file.request
        for ours, header in file.survey.unmapped.items():
            if ours == "timezone" and not request.source.timezone:
                holds, line = "each row's time zone", f'timezone = "{header}"'
            elif codes := ours in request.schema.columns and request.schema.columns[ours].codes:
                holds = f"each row's {ours} ({', '.join(codes.spellings)})"
                line = f'columns.{ours} = "{header}"'
            else:
                continue
            raise InputError(
                f"{request.file_name}: '{header}' seems to hold {holds}, and is not read.\n"
                f"Name it in the job file:  [inputs.{request.name}]  {line}\n"
                f'If it does not, leave it out:  ignore = ["{header}"]'
            )


def refuse_implausible(read: InputRead, is_scoring: bool) -> None:
    """Stop on a column that makes no sense in the whole input, or that one file has lost."""
    for file in read.used if read.used[1:] else ():
        for name, counts in file.tally.marks.items():
            if counts.total() >= ENOUGH_CELLS and (fault := _find_lost(read, name, counts)):
                _refuse(file.name, read, name, fault)
    for name, counts in read.tally.marks.items():
        if counts.total() >= (ENOUGH_CELLS if is_scoring else 1):
            fault = _find_lost(read, name, counts) or _find_strange(read, name, counts, is_scoring)
            if fault := fault or _find_placeholder(read, name, counts, is_scoring):
                _refuse(read.source, read, name, fault)


def refuse_far_times(inputs: list[InputRead]) -> None:
    """Stop where all of a file's times lie many years before the rest, unless the job says so."""
    spans = [(f.tally.span_ms, f) for one in inputs for f in one.used if f.tally.span_ms]
    spans.sort(key=lambda pair: pair[0])
    ends = accumulate((last for (_, last), _ in spans), max)
    for end, (_, early), ((start, _), _) in zip(ends, spans, spans[1:], strict=False):
        request = early.planned.request
        if start - end > FAR_YEARS * _YEAR_MS and not request.source.time_format:
            raise InputError(
                f"{early.name}: its times were read as ending in {1970 + end // _YEAR_MS}, and "
                f"other files' begin in {1970 + start // _YEAR_MS}.\nSay how they are written in "
                f'the job file:  [inputs.{request.name}]  time_format = "..."'
            )


Fault = tuple[str, str]  # what is wrong with a column, and what to add to the job


def _refuse(source: str, read: InputRead, name: str, fault: Fault) -> None:
    raise InputError(
        f"{source}: '{read.name_header(name)}' {fault[0]}.\n"
        f"Say what it means in the job file:  [inputs.{read.request.name}]  {fault[1]}"
    )


def _name_key(read: InputRead, name: str) -> str:
    return name if name in read.request.schema.columns else f'"{read.name_header(name)}"'


def _find_lost(read: InputRead, name: str, counts: Counter[str]) -> Fault | None:
    column, cells, key = (
        read.request.schema.columns.get(name),
        counts.total(),
        _name_key(read, name),
    )
    is_time = column and column.kind in DATED_KINDS
    mend = (
        'time_format = "..."' if is_time else f'missing.{key} = ["..."]  or  extract.{key} = "..."'
    )
    lost = sum(
        n for mark, n in counts.items() if mark.startswith((marks.UNREADABLE, marks.OUTSIDE))
    )
    # A further column may have more gaps than numbers, and a word for them.
    if lost > (cells / 2 if column else cells - 1):
        return (
            f"cannot be read in {lost:,} of {cells:,} rows, so it would be lost",
            f'{mend}  or  ignore = ["{read.name_header(name)}"]',
        )
    if counts[marks.AHEAD] > max(AHEAD_SHARE * cells, 2):
        return (
            f"lies in the future in {counts[marks.AHEAD]:,} of {cells:,} rows",
            f'{mend}  or  missing.{key} = ["..."]',
        )
    is_guessed = read.meaning.conventions.heeds_units and not read.request.source.units
    if column and counts[marks.LARGE] > cells / 2 and is_guessed:
        units = " or ".join(f'"{unit}"' for unit in UNITS[str(column.unit)])
        return f"is mostly over {column.usually_below:,.0f} {column.unit}", f"units.{key} = {units}"
    return None


def _find_strange(
    read: InputRead, name: str, counts: Counter[str], is_scoring: bool
) -> Fault | None:
    strange = Counter({m: count for m, count in counts.items() if m.startswith(marks.STRANGE)})
    column = read.request.schema.columns.get(name)
    least = max(STRANGE_SHARE * counts.total(), ENOUGH_CELLS if is_scoring else 0)
    if not (column and column.codes) or strange.total() <= least:
        return None
    shown = [
        code for mark, _ in strange.most_common(12) if (code := mark.removeprefix(marks.STRANGE))
    ]
    ours = ", ".join(f'{code} = ["..."]' for code in column.codes.spellings)
    return (
        f"has codes that are not known, in {strange.total():,} rows: {', '.join(shown) or 'many'}",
        f"values.{name} = {{ {ours} }}",
    )


def _find_placeholder(
    read: InputRead, name: str, counts: Counter[str], is_scoring: bool
) -> Fault | None:
    rewrite, key = read.find_reading(name).rewrite, _name_key(read, name)
    if rewrite.missing is not None or rewrite.values is not None:
        return None
    least = max(
        PLACEHOLDER_SHARE * counts.total(), ENOUGH_CELLS if is_scoring else PLACEHOLDER_CELLS
    )
    truly = f"\nIf that is true, say that nothing stands for unknown:  missing.{key} = []"
    column, zeros = read.request.schema.columns.get(name), counts[marks.ZERO]
    if counts[marks.FIRST_DAY] >= least:
        problem = f"is the day from which programs count in {counts[marks.FIRST_DAY]:,} rows"
        return problem, f'missing.{key} = ["..."]{truly}'
    if (
        fold_header(name.removeprefix("other:")) == "age"
        and zeros >= least
        and zeros > counts[marks.INFANT]
    ):
        return f"is 0 in {zeros:,} of {counts.total():,} rows", f"missing.{key} = [0]{truly}"
    if not column or is_scoring or not (zeros and counts[marks.ONE]):
        return None
    if column.codes and not counts[marks.TWO]:
        return "is 0 or 1, and either may be male", f"values.{key} = {{ male = [1], female = [0] }}"
    if not column.codes and counts[marks.TWO]:
        return "is 0, 1 or 2, where 0 often stands for unknown", f"missing.{key} = [0]{truly}"
    return None
