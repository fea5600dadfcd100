"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

JobFile = Annotated[Path, Parameter(help="A job file.")]
Out = Annotated[Path | None, Parameter(help="A folder for a copy of the output.")]
AsOf = Annotated[str | None, Parameter(help="The date that the run is about, as 2026-03-31.")]
Reveal = Annotated[
    bool,
    Parameter(help="Put real ids into the scores. Needs --out.", negative="", show_default=False),
]
Overrides = Annotated[
    list[str] | None,
    Parameter(name="--set", help="Change a key of the job, such as method=paper.", negative=""),
]
