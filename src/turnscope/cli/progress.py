"""The bar that a long command shows on a terminal."""

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn, TimeRemainingColumn


def progress_bar(doing: str, amount: ProgressColumn) -> Progress:
    """It leaves nothing behind. Print notes through its `console`, which keeps them above it."""
    errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (TextColumn(doing), BarColumn(), amount, TimeRemainingColumn())
    return Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
