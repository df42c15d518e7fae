"""What the commands share that work through photos and write files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from parfocal.errors import Failure, InputError


def refuse_to_replace(paths: list[Path], *, force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path} exists. Give another --out, or --force to replace it.")


def write(files: dict[Path, str]) -> None:
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    except OSError as error:
        raise Failure(f"{path} could not be written: {error}") from None


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """A function that advances it. It shows only on a terminal."""
    from rich.progress import Progress

    from parfocal.report.text import console

    screen = console(stderr=True)
    with Progress(console=screen, transient=True, disable=not screen.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        yield lambda: progress.advance(task)
