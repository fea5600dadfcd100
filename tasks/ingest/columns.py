"""Finding our columns in a file's header."""

import re

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Header, Input
from wayfolk.jobs.settings import find_nearest
from wayfolk.schemas import Schema, fold_header
from wayfolk.storage.masking import column_key, mask_ids
from wayfolk.tasks.ingest.reader import Layout
from wayfolk.tasks.ingest.sources import Request

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # the last two are pandas' index
_SINGLE_KINDS = ("label", "number", "age", "longitude", "latitude", "name", "surname")


class MissingColumnError(InputError):
    """Its last argument is the fix, which a command that has no job file words otherwise."""

    def __str__(self) -> str:
        return "\n".join(self.args)

    @property
    def problem(self) -> str:
        return self.args[0]


def match_columns(request: Request, layout: Layout) -> dict[str, list[int]]:
    """The positions, from 0, of each of our columns that the file has."""
    source, schema = request.source, request.schema
    ignored = {column_key(header) for header in source.ignore}
    # A column that is only one part of an id, such as a birth date, keeps its own meaning too.
    taken = {column_key(h) for h in source.columns.values() if isinstance(h, str)}
    columns = {}
    for ours, column in schema.columns.items():
        if ours in source.columns:
            found = [find_position(request, layout, header) for header in source.headers_of(ours)]
            if None not in found:
                columns[ours] = [position for position in found if position is not None]
            continue
        for header in (ours, *column.aliases):
            is_free = fold_header(header) not in ignored | taken
            if is_free and (position := find_position(request, layout, header)) is not None:
                columns.setdefault(ours, [position])
    if not columns and layout.own_width == len(schema.columns) == 1:
        return {ours: [0] for ours in schema.columns}  # a bare list
    _require_columns(request, layout, set(columns))
    for ours in columns:
        if columns[ours][1:] and schema.columns[ours].kind in _SINGLE_KINDS:
            raise InputError(
                f"[inputs.{request.name}] columns.{ours}: several columns mean nothing here, as "
                "they can be neither joined nor added up. Name one."
            )
        for position in set(layout.unreadable).intersection(columns[ours]):
            raise InputError(
                f"{request.file_name}: the column '{layout.name_column(position)}' holds maps or "
                "lists of records, which cannot be read. Export its values as plain columns, or "
                f"name another in `columns` under [inputs.{request.name}]."
            )
    return columns


def find_others(request: Request, layout: Layout, columns: dict[str, list[int]]) -> dict[str, int]:
    """The position of each further column, by its header."""
    if request.schema.others == "ignored":
        return {}
    source = request.source
    # A column named like one of ours, while ours is mapped elsewhere, would clash with it.
    named = [*source.ignore, *request.schema.columns, *source.columns, source.timezone or ""]
    read = {position for found in columns.values() for position in found}
    for header in (header for ours in source.columns for header in source.headers_of(ours)):
        named += [header] if isinstance(header, str) else []
        read |= {header - 1} if isinstance(header, int) else set()
    taken = set(map(column_key, named))
    others: dict[str, tuple[str, int]] = {}
    for position in list_unread(layout, read.union(layout.unreadable)):
        header = layout.name_column(position)
        if (key := column_key(header)) in others:
            raise InputError(
                f"{request.file_name}: two columns are called '{header}'. Rename one of them."
            )
        if key not in taken:
            others[key] = header, position
    return dict(others.values())


def list_unread(layout: Layout, read: set[int]) -> list[int]:
    """The other positions. One that a header leaves unnamed holds row numbers, or nothing."""
    return [
        k
        for k in range(layout.width)
        if k not in read and not (layout.header and _UNNAMED.fullmatch(layout.header[k]))
    ]


def name_columns(name: str, layout: Layout, positions: list[int]) -> list[str]:
    """What a key of the job may call a column: our name, and then yours."""
    return [name, *map(layout.name_column, positions)]


def find_position(request: Request, layout: Layout, header: Header) -> int | None:
    if isinstance(header, int):
        return header - 1 if header <= layout.own_width else None
    found = layout.find_keys().get(column_key(header), [])
    if len(found) > 1:
        raise InputError(
            f"{request.file_name}: two columns are called '{mask_ids(header)}'. Rename one of them."
        )
    return found[0] if found else None


def _require_columns(request: Request, layout: Layout, found: set[str]) -> None:
    name, source, schema = request.name, request.source, request.schema
    missing = [
        ours
        for ours, column in schema.columns.items()
        if ours not in found and column.required and not _may_be_numbered(ours, source, schema)
    ]
    if schema.one_of and not any(found.issuperset(names) for names in schema.one_of):
        lacking = [[name for name in names if name not in found] for names in schema.one_of]
        missing += sorted(lacking, key=len)[0]
    # A mapped column that is absent is a mistake, unless it is an outcome not yet known.
    missing += [o for o in source.columns if o in schema.columns and o not in found]
    if not missing:
        return
    ours = missing[0]
    asked = f" (the job names {source.columns[ours]!r})" if ours in source.columns else ""
    problem = f"{request.file_name}: no column for '{ours}'{asked}."
    if not layout.has_header:
        raise MissingColumnError(
            f"{problem} The file seems to have no header, and has {layout.own_width} columns.",
            f"Give positions in the job file:  [inputs.{name}]  columns.{ours} = 1\n"
            f"If {layout.separator!r} is not what parts its fields, name the `separator` there.\n"
            "If it is a log and no table, give a `pattern` whose named groups are the columns:  "
            r"pattern = '^(?P<time>\S+) +(?P<person_id>\S+) ...'",
        )
    shown = [cell for cell in layout.header if cell][:80]
    if source.frame and ours in schema.people_columns and request.frame.is_pandas:
        header = source.columns.get(ours, ours)
        problem += f" If the index holds it, name the index:  frame.rename_axis({header!r})."
    guess = find_nearest(str(source.columns.get(ours, ours)), shown) or "..."
    raise MissingColumnError(
        f"{problem} The header has: {', '.join(shown)}.",
        f'Name it in the job file:  [inputs.{name}]  columns.{ours} = "{guess}"',
    )


def _may_be_numbered(ours: str, source: Input, schema: Schema) -> bool:
    return ours == "person_id" and schema.may_number_rows and ours not in source.columns
