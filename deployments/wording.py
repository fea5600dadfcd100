"""Messages in a form's words. They are written for the command line and the job file."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wayfolk.deployments.form import Kind, list_inputs, name_deployment, show_paths
from wayfolk.errors import WayfolkError
from wayfolk.jobs.job import Job

_FLAG = re.compile(r"(?<![^\s(`'\"])--([a-z]+(?:-[a-z]+)*)(?![\w-]|\.\w)")
_PATH_KEY = re.compile(r"`path` under \[inputs\.([\w.-]+)\]")
_INPUT_TABLE = re.compile(r"\[inputs\.([\w.-]+)\]")
_KEY = re.compile(r"[`\[]([a-z_]+)|([a-z_]+)[\w.]* = ")
_COMMANDS: dict[Kind, str] = {"run": "run", "score": "score", "promote": "models"}
_RUN_LOGGERS = ("prefect.flow_runs", "prefect.task_runs")


@dataclass(frozen=True)
class Wording:
    """For one run. `job` has the paths that were typed."""

    job: Job
    kind: Kind

    def reword(self, text: str) -> str:
        """Flags and paths become the form's fields, and commands become deployments."""
        text = _FLAG.sub(_as_field, text)
        arguments = rf"(?: (?:JOB|list|promote|rollback|v\d+|{re.escape(self.job.name)})\b)*"
        for kind, command in _COMMANDS.items():
            deployment = f"the deployment {name_deployment(self.job, kind)}"
            text = re.sub(rf"(`?)wayfolk {command}\b{arguments}\1", deployment, text)
        fields = {name: field for field, name in list_inputs(self.job, self.kind).items()}
        return _PATH_KEY.sub(
            lambda key: f"the form's `{fields[key[1]]}`" if key[1] in fields else key[0], text
        )

    def explain(self, fault: str) -> str:
        """The fault, the field that it is about, and where a setting that it names belongs."""
        lines = [text := self.reword(fault)]
        if (field := self._find_field(text)) and f"the form's `{field}`" not in text:
            lines.append(f"This is about the form's `{field}`, where you can give another file.")
        if self._names_setting(text):
            lines.append(
                f"Settings that the form lacks are in the job file {self.job.file}. "
                "After an edit, serve or deploy the job again."
            )
        return "\n".join(lines)

    @contextmanager
    def in_the_log(self) -> Iterator[None]:
        """Reword the run's log too, and spare it the tracebacks of errors in our own words."""

        def reword_record(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.reword(record.getMessage()), None
            if record.exc_info and isinstance(record.exc_info[1], WayfolkError):
                record.exc_info = None
            return True

        for name in _RUN_LOGGERS:
            logging.getLogger(name).addFilter(reword_record)
        try:
            yield
        finally:
            for name in _RUN_LOGGERS:
                logging.getLogger(name).removeFilter(reword_record)

    def _find_field(self, text: str) -> str | None:
        """The one input that the text names by its table, or else by a file's name."""
        tables = _INPUT_TABLE.findall(text)
        named = [f for f, name in list_inputs(self.job, self.kind).items() if name in tables]
        paths = show_paths(self.job, self.kind)
        found = named or [field for field, path in paths.items() if _names_file(text, path)]
        return found[0] if len(found) == 1 else None

    def _names_setting(self, text: str) -> bool:
        schema = type(self.job).model_json_schema()
        tables = [schema, *schema["$defs"].values()]
        keys = {key for table in tables for key in table.get("properties", ())}
        keys -= {"out", "reveal", *list_inputs(self.job, self.kind)}
        return "job file" in text or any(keys & set(found) for found in _KEY.findall(text))


def _as_field(flag: re.Match[str]) -> str:
    field = flag[1].replace("-", "_")
    return field if flag.string[: flag.start()].endswith("`") else f"`{field}`"


def _names_file(text: str, path: str) -> bool:
    """A name such as *.csv would fit the files of every input."""
    parts = re.split(r"\*|\{\w+\}", path.rpartition("/")[2])
    if len(parts) > 1 and all(not part or part.startswith(".") for part in parts):
        return False
    name = r"\S*".join(map(re.escape, parts))
    return bool(path and re.search(rf"(?<![\w.-]){name}(?=[:,]| and )", text))
