"""What the commands share on a terminal."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .._base.text import cause, printable
from .._storage.urls import without_secrets
from .._storage.writer import Progress


def say(line: str) -> None:
    """Print one line on standard output, with any control characters escaped."""
    print(printable(line))


def complain(message: str) -> int:
    """Print a message as one line on standard error, and return the exit status 2."""
    line = " ".join(part.strip() for part in message.split("\n"))
    print(f"pytree-plugins: {printable(without_secrets(line))}", file=sys.stderr)
    return 2


def complain_of(error: Exception) -> int:
    """Print an exception as one line on standard error, and return the exit status 2."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return complain(f"{error.filename}: {error.strerror}")
    return complain(str(error) or cause(error))


def width() -> int:
    """Return the terminal's width, or 80 without one."""
    return shutil.get_terminal_size().columns


@contextmanager
def progress_bar(label: str) -> Iterator[Progress | None]:
    """Yield a `progress=` callback that draws a bar, or `None` if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
