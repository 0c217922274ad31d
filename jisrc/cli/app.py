"""The commands and their arguments. Each imports its work when it runs, to keep `--help` fast."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class DemoSet(StrEnum):
    digits = "digits"
    faces = "faces"


@app.callback()
def main() -> None:
    """Classify, complete and clean data with missing entries."""


@app.command()
def demo(
    data: Annotated[
        DemoSet, typer.Argument(help="The faces need the 'faces' extra.")
    ] = DemoSet.digits,
    out: Annotated[Path, typer.Option(help="Folder for the picture.")] = Path("jisrc-demo"),
    observed: Annotated[
        float, typer.Option(min=0, max=1, help="Share of the pixels that are kept.")
    ] = 0.3,
    tau: Annotated[float, typer.Option(help="Weight of the misfit against sparsity.")] = 1e3,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the split and the masks.")] = 0,
) -> None:
    """Hide most pixels of real images, then classify and complete them."""
    from jisrc.cli.demo import run_demo
    from jisrc.files.datasets import MissingData

    try:
        run_demo(data.value, out, observed, tau, seed)
    except (MissingData, OSError, ValueError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
