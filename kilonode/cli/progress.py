"""Progress on standard error: one moving line on a terminal, and a line for each phase in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text


@contextmanager
def shown() -> Iterator[Callable[[str], None]]:
    """Yields a function that takes `PHASE` or `PHASE: DETAIL`."""
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda message: status.update(Text(message))
    else:
        yield lambda message: None if ": " in message else console.print(Text(message))
