"""Progress on standard error: bars in a terminal, occasional lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pathfinder_engine.core.progress import Progress

LOG_EVERY_S = 30


@contextmanager
def shown_progress(when_interrupted: str = "Run the same command again to continue.") -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    label, detail = (rich.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
    columns = (label, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn(), detail)
    bars = rich.Progress(*columns, console=console, disable=not console.is_terminal)
    tasks: dict[str, rich.TaskID] = {}
    started = time.monotonic()
    logged_at: dict[str, float] = {}

    def report(step: str, done: float, total: float) -> None:
        name, _, detail = step.partition("\t")
        if name not in tasks:
            tasks[name] = bars.add_task(name, detail="")
        bars.update(tasks[name], completed=done, total=total, detail=detail)
        now = time.monotonic() - started
        if bars.disable and now >= logged_at.get(name, -LOG_EVERY_S) + LOG_EVERY_S:
            logged_at[name] = now
            console.print(f"[{now:4.0f} s] {name}: {done / total:.0%} {detail}".rstrip())

    try:
        with bars:
            yield report
    except KeyboardInterrupt:
        console.print(f"Interrupted. {when_interrupted}")
        raise SystemExit(130) from None
