"""Progress with the time remaining: a bar on a terminal, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_TO_FIRST_LINE = 3.0
_SECONDS_BETWEEN_LINES = 30.0


@contextmanager
def track(console: Console, label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show progress within the block. Call the result with each amount that is done."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=120,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    task = bar.add_task(label, total=total)
    next_line_at = time.monotonic() + _SECONDS_TO_FIRST_LINE

    def advance(amount: float) -> None:
        nonlocal next_line_at
        bar.advance(task, amount)
        state = bar.tasks[0]
        if bar.disable and time.monotonic() > next_line_at and state.time_remaining:
            next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
            left = timedelta(seconds=state.time_remaining)
            console.out(f"{label}: {state.percentage:.0f}%, {left} left", highlight=False)

    with bar:
        yield advance
