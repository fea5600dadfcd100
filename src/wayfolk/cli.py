"""The `wayfolk` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import os
import sys
from collections.abc import Callable

from cyclopts import App, CycloptsError

from wayfolk.commands import drafting, examples, managing, running, serving
from wayfolk.console import start_console
from wayfolk.errors import WayfolkError
from wayfolk.storage.workspace import workspace
from wayfolk.tasks.scrubbing import scrubbed

app = App(
    name="wayfolk",
    help="Turn a mobile operator's or a carrier's raw records into predictions.",
    result_action="return_value",
)
COMMANDS: list[Callable[..., None]] = [
    examples.demo,
    examples.example,
    drafting.init,
    running.check,
]
COMMANDS += [
    running.run,
    running.score,
    serving.serve,
    running.evaluate,
    managing.forget,
    managing.clean,
]
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)
app.command(managing.models).sort_key = COMMANDS.index(serving.serve) + 0.5


def main(arguments: list[str] | None = None) -> int:
    """Exit status: 0 done, 2 the user's input is at fault, 1 anything else."""
    if arguments is None:
        # Imports make millions of lasting objects; searching them for garbage takes a second.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=True)
        with start_console(), scrubbed("wayfolk"):
            if command in COMMANDS:
                workspace()  # refuses a folder that is not ours
            command(*bound.args, **bound.kwargs)
    except CycloptsError:
        return 2
    except WayfolkError as error:
        if os.environ.get("WAYFOLK_DEBUG"):
            raise
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("Stopped. Finished steps are kept for the next run.", file=sys.stderr)
        return 1
    return 0
