"""How long work tells its caller where it is."""

from collections.abc import Callable

# Called with the name of the step, the amount done and the total. A tab in the name sets off a changing detail.
Progress = Callable[[str, float, float], None]


def silent(step: str, done: float, total: float) -> None:
    """Report nothing."""
