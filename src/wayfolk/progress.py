"""Progress bars on long steps, where someone is watching: in a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any, TypeVar

DELAY_S = 1.0  # a step that ends sooner shows no bar

Item = TypeVar("Item")

_step: ContextVar[str | None] = ContextVar("step", default=None)


@contextmanager
def naming_step(name: str) -> Iterator[None]:
    """Give the block's bars this name. Outside a step there are none."""
    token = _step.set(name)
    try:
        yield
    finally:
        _step.reset(token)


def has_screen() -> bool:
    """Whether the standard error is a terminal or a notebook."""
    return _is_notebook() or bool(sys.stderr and sys.stderr.isatty())


def is_watched() -> bool:
    """Whether a bar would be drawn here."""
    return bool(_step.get()) and has_screen()


def track(
    items: Iterable[Item],
    total: int | None,
    unit: str = "parts",
    size: Callable[[Item], int] = lambda _: 1,
) -> Iterator[Item]:
    """The items, with a bar that moves by the `size` of each once it has been dealt with."""
    if total == 1 or not is_watched():
        yield from items
        return
    settings = {"unit": f" {unit}", "unit_scale": (total or 0) > 9999, "delay": DELAY_S}
    with _choose_bar()(desc=_step.get(), total=total, leave=False, **settings) as bar:
        for item in items:
            yield item
            bar.update(size(item))


def print_line(text: str) -> None:
    """Print to the standard error, above any bars."""
    if "tqdm" in sys.modules and sys.stderr.isatty():
        _choose_bar().write(text, file=sys.stderr)
    else:
        print(text, file=sys.stderr)


def _is_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel.")


def _choose_bar() -> Any:
    if _is_notebook() and find_spec("ipywidgets"):
        from tqdm.notebook import tqdm as widget

        return widget
    from tqdm import tqdm

    return tqdm
