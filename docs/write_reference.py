"""Writes docs/reference.md from the commands and the job classes: python docs/write_reference.py"""

import inspect
import json
import typing
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from wayfolk.cli import app
from wayfolk.jobs.inputs import Input
from wayfolk.jobs.job import Job
from wayfolk.registry import FLOWS, job_class

PAGE = Path(__file__).with_name("reference.md")
OPENING = """# Reference

Generated from the code by `python docs/write_reference.py`.

## Environment

| variable | meaning |
| --- | --- |
| `WAYFOLK_HOME` | The workspace. By default `~/.wayfolk`. |
| `WAYFOLK_KEY` | The key behind the pseudonyms. By default, a file made on first use. |
| `WAYFOLK_WORKERS` | How many cores a run and its libraries use. By default, all it is allowed. |
| `WAYFOLK_DASK` | `local`, or the address of a Dask scheduler. |
| `WAYFOLK_DEBUG` | Show libraries' own error text, which may quote your data. |
| `PREFECT_API_URL` | A Prefect server to use in place of a temporary one. |

## Commands

The exit status is 0 when done, 2 when the input is at fault, and 1 for anything else.
"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def describe_commands(parent, prefix):
    for name in parent:
        if name.startswith("-"):
            continue
        command = parent[name]
        if command.default_command is None:
            yield from describe_commands(command, f"{prefix} {name}")
            continue
        yield f"### `{prefix} {name}`\n\n{inspect.getdoc(command.default_command)}\n"
        arguments = command.assemble_argument_collection()
        if rows := [[f"`{one.name}`", one.parameter.help or ""] for one in arguments]:
            yield table(["argument", "meaning"], rows)


def describe_keys(model, prefix=""):
    """A row for each key, with the keys of inner tables spelt out."""
    for name, field in model.model_fields.items():
        kinds = [field.annotation, *typing.get_args(field.annotation)]
        inner = next((k for k in kinds if inspect.isclass(k) and issubclass(k, BaseModel)), None)
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        shown = (
            ""
            if inner or default in (None, [], {})
            else f"`{json.dumps(to_jsonable_python(default))}`"
        )
        choices = (
            typing.get_args(field.annotation)
            if typing.get_origin(field.annotation) is typing.Literal
            else ()
        )
        meaning = field.description or ""
        if len(choices) > 1 and not all(str(choice) in meaning for choice in choices):
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        yield [f"`{prefix}{name}`", "required" if field.is_required() else shown, meaning]
        if inner:
            shared = (
                list(describe_keys(Input, f"{prefix}{name}.")) if issubclass(inner, Input) else []
            )
            yield from (
                row for row in describe_keys(inner, f"{prefix}{name}.") if row not in shared
            )


def write_page():
    header = ["key", "default", "meaning"]
    shared = list(describe_keys(Job))
    parts = [OPENING, *describe_commands(app, "wayfolk")]
    parts += ["## Keys of every job\n", table(header, shared)]
    parts += ["## Keys of every input\n", table(header, describe_keys(Input))]
    for flow in FLOWS:
        known = {row[0] for row in shared}
        rows = [row for row in describe_keys(job_class(flow)) if row[0] not in known]
        parts += [f"## Keys of `{flow}`\n", table(header, rows)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(write_page(), "utf-8")
