"""What surrounds every command: messages, a progress bar and errors."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import typer
from rich.console import Console
from rich.progress import Progress

from jisrc.cli.cache import keep_compilations


class Session:
    """All messages go to standard error, which leaves standard output to the results."""

    def __init__(self) -> None:
        self.console = Console(
            stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True
        )
        self.bar = Progress(
            console=self.console,
            transient=True,
            redirect_stdout=False,
            disable=not self.console.is_terminal,
        )
        self.task, self.told = self.bar.add_task("Starting", total=None), set[str]()

    def tell(self, message: object) -> None:
        """Say it once, on one line."""
        line = "".join(letter if letter.isprintable() else " " for letter in str(message))
        if line not in self.told:
            self.told.add(line)
            self.console.print(line)

    def tell_written(self, *paths: Path | None) -> None:
        for path in filter(None, paths):
            self.tell(f"Wrote {path}")

    def begin(self, title: str) -> None:
        self.bar.remove_task(self.task)
        self.task = self.bar.add_task(title, total=None)

    def advance(self, done: float, total: float = 1) -> None:
        self.bar.update(self.task, completed=done, total=total)


@contextmanager
def session(
    inputs: Iterable[Path | None] = (),
    outputs: Iterable[Path | None] = (),
    files: Iterable[Path | None] = (),
) -> Iterator[Session]:
    """Bad input ends the command with one line and status 1, and no output may replace an input.

    `files` are further outputs, which cannot be folders.
    """
    current = Session()
    try:
        check_paths(
            list(filter(None, inputs)), list(filter(None, outputs)), list(filter(None, files))
        )
        with current.bar, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: current.tell(f"Warning: {message}")
            keep_compilations()
            # What it logs of a damaged file comes back as an error that names the file.
            logging.getLogger("tifffile").setLevel(logging.CRITICAL)
            yield current
    except BrokenPipeError:
        raise typer.Exit(1) from None  # The reader has gone, as `head` does.
    except (MemoryError, OSError, ValueError) as error:
        cause = "there is not enough memory" if isinstance(error, MemoryError) else error
        if isinstance(error, OSError) and error.filename and error.strerror:
            cause = f"{error.filename}: {error.strerror}"
        current.tell(f"Error: {cause}")
        raise typer.Exit(1) from None


@contextmanager
def standard_output(current: Session, option: str = "--out") -> Iterator[BinaryIO]:
    """The stream for results, which is named in the error if it cannot take them."""
    if sys.stdout is None:
        raise ValueError(f"standard output is closed; name a file with {option}")
    if sys.stdout.isatty():
        current.bar.stop()
    try:
        yield sys.stdout.buffer
        sys.stdout.flush()
    except OSError as error:
        error.filename = error.filename or "standard output"
        raise


def check_paths(inputs: list[Path], outputs: list[Path], files: list[Path]) -> None:
    for path in inputs:
        if not path.exists():
            raise ValueError(f"{path} does not exist")
        if not path.is_file() and not path.is_dir():
            raise ValueError(f"{path} is read more than once, so it must be a file and not a pipe")
    for index, out in enumerate(outputs := outputs + files):
        for path in inputs:
            inside = out.resolve().is_relative_to(path.resolve())
            if inside or (out.exists() and out.samefile(path)):
                raise ValueError(f"{out} would be written over or into the input {path}")
        if out in files and out.is_dir():
            raise ValueError(f"{out} is a folder; name a file")
        for other in outputs[:index]:
            outer, inner = sorted([out.resolve(), other.resolve()])
            if outer == inner:
                raise ValueError(f"{out} is named for two outputs")
            if inner.is_relative_to(outer):
                raise ValueError(f"of the outputs {other} and {out}, one would lie in the other")
