"""Progress of long work. Silent unless the caller turns it on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show steps and bars on standard error while the block runs."""
    with _new_display(live=True) as bars:
        token = _display.set(bars)
        try:
            yield
        finally:
            _display.reset(token)


def _new_display(live: bool) -> "Progress":
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    return progress.Progress(
        *columns, console=console, transient=True, disable=not (live and console.is_terminal)
    )


def without_bars() -> None:
    """For a forked worker. Its parent draws the bars, and may have held their lock at the fork."""
    if _display.get():
        _display.set(_new_display(live=False))


def announce(step: str) -> None:
    """Say which step starts now."""
    if bars := _display.get():
        bars.console.print(step, markup=False, highlight=False, soft_wrap=True)


def track(steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the steps under a bar that shows the time left; a log gets a line every half minute."""
    bars = _display.get()
    if bars is None:
        yield from steps
        return
    task_id = bars.add_task(description, total=total)
    task = bars.tasks[-1]
    logged = 0.0
    for step in steps:
        yield step
        bars.advance(task_id)
        elapsed = task.elapsed or 0.0
        if bars.disable and elapsed - logged > 30:
            logged = elapsed
            minutes = elapsed * (total / task.completed - 1) / 60
            announce(f"{description}: {task.completed:.0f} of {total}, about {minutes:.1f} min left")
    bars.remove_task(task_id)
