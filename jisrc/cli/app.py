"""The commands and their arguments. Each imports its work when it runs, to keep `--help` fast."""

from pathlib import Path
from typing import Annotated

import typer

from jisrc.cli import options
from jisrc.cli.options import option
from jisrc.cli.session import session

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"jisrc {version('jisrc')}")
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    shard: Annotated[bool, option("Divide the samples among all GPUs or TPUs.", "--shard")] = False,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=show_version, is_eager=True),
    ] = False,
) -> None:
    """Classify, complete and clean data with missing entries."""
    if shard:
        from jisrc import sharded

        context.with_resource(sharded())


@app.command()
def fit(
    train: options.Data,
    out: Annotated[Path, option("The model's file.")],
    label: options.Label = None,
    identifier: options.Identifier = None,
    ignore: options.Ignore = None,
    kinds: options.Kinds = None,
    task: options.Task = None,
    groups: options.Groups = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    masks: options.Masks = None,
    size: options.Size = None,
    tau: options.Tau = None,
    loss: Annotated[
        options.Loss | None, option("'absolute' or 'huber' withstands wrong entries.")
    ] = None,
    balanced: Annotated[
        bool, option("Make all classes count equally, however rare.", "--balanced")
    ] = False,
    time: options.Time = None,
    no_time: options.NoTime = False,
    bounds: options.Bounds = None,
    raw: options.Raw = False,
    seed: options.Seed = 0,
) -> None:
    """Learn classes or a number from a table, or classes from a folder of images for each."""
    with session([train, masks], [out]) as current:
        from jisrc.cli.fit import Imputing, Input, Settings, run_fit

        settings = Settings(tau, loss, balanced, Imputing.of(locals()))
        run_fit(Input.of(train, locals()), out, settings, current)


@app.command()
def predict(
    model: options.Model,
    test: options.Data,
    out: Annotated[Path | None, option("CSV, TSV, .xlsx or Parquet; else standard output.")] = None,
    report: options.Report = None,
    label: options.Label = None,
    identifier: options.Identifier = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    masks: options.Masks = None,
) -> None:
    """Give each row or image a label and a confidence, or a number and an interval."""
    with session([model, test, masks], [], [out, report]) as current:
        from jisrc.cli.predict import Input, run_predict

        run_predict(model, Input.of(test, locals()), out, report, current)


@app.command()
def complete(
    model: options.Model,
    test: options.Data,
    out: options.Filled,
    changes: options.Changes = None,
    identifier: options.Identifier = None,
    groups: options.Series = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    masks: options.Masks = None,
) -> None:
    """Write the input again with its holes filled."""
    with session([model, test, masks], [out], [changes]) as current:
        from jisrc.cli.complete import Input, run_complete

        run_complete(model, Input.of(test, locals()), out, changes, current)


@app.command()
def impute(
    table: options.Data,
    out: options.Filled,
    changes: options.Changes = None,
    report: options.Report = None,
    draws: Annotated[
        int | None,
        typer.Option(min=1, help="Write so many completed tables, in the long layout of R's mice."),
    ] = None,
    time: options.Time = None,
    no_time: options.NoTime = False,
    groups: options.Series = None,
    bounds: options.Bounds = None,
    raw: options.Raw = False,
    low_rank: Annotated[bool, option("Use matrix completion: faster.", "--low-rank")] = False,
    identifier: options.Identifier = None,
    ignore: options.Ignore = None,
    kinds: options.Kinds = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    masks: options.Masks = None,
    seed: options.Seed = 0,
) -> None:
    """Fill the holes of a table from the table itself, with no model."""
    with session([table, masks], [out], [changes, report]) as current:
        from jisrc.cli.impute import Imputing, Input, Outputs, run_impute

        outputs, settings = Outputs(out, changes, report, draws), Imputing.of(locals())
        run_impute(Input.of(table, locals()), outputs, settings, low_rank, current)


@app.command()
def clean(
    table: options.Data,
    out: Annotated[Path | None, option("Write a copy that has the expected values.")] = None,
    changes: Annotated[
        Path | None, option("The list's file: CSV, TSV, .xlsx or Parquet; else standard output.")
    ] = None,
    report: options.Report = None,
    threshold: Annotated[
        float | None, option("List the cells that score over this; by default 1, odds of 9 to 1.")
    ] = None,
    identifier: options.Identifier = None,
    ignore: options.Ignore = None,
    kinds: options.Kinds = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    masks: options.Masks = None,
    size: options.Size = None,
    seed: options.Seed = 0,
) -> None:
    """List the cells that seem wrong for their row, with the worst first."""
    with session([table, masks], [out], [changes, report]) as current:
        from jisrc.cli.clean import Input, run_clean

        run_clean(Input.of(table, locals()), out, changes, report, threshold, seed, current)


@app.command()
def separate(
    frames: Annotated[Path, typer.Argument(help="A folder of frames.", show_default=False)],
    out: Annotated[Path, option("The folder for background/ and foreground/.")],
    masks: options.Masks = None,
    size: options.Size = None,
) -> None:
    """Split the frames of a still camera into the background and what moves."""
    with session([frames, masks], [out / "background", out / "foreground"]) as current:
        from jisrc.cli.separate import run_separate

        run_separate(frames, out, masks, size, current)


@app.command()
def sweep(
    data: options.Data,
    out: Annotated[Path, option("The folder for sweep.csv and sweep.png.")],
    label: options.Label = None,
    identifier: options.Identifier = None,
    ignore: options.Ignore = None,
    kinds: options.Kinds = None,
    task: options.Task = None,
    groups: options.Groups = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    masks: options.Masks = None,
    size: options.Size = None,
    tau: options.Tau = None,
    repeats: Annotated[int, typer.Option(min=1, help="How many folds are tested.")] = 3,
    seed: options.Seed = 0,
) -> None:
    """Measure how much may be missing: accuracy against the observed fraction."""
    with session([data, masks], [out / "sweep.csv", out / "sweep.png"]) as current:
        from jisrc.cli.sweep import Input, run_sweep

        run_sweep(Input.of(data, locals()), out, tau, repeats, seed, current)


@app.command()
def demo(
    data: Annotated[
        options.DemoSet, typer.Argument(help="The faces need the 'faces' extra.")
    ] = "digits",
    out: Annotated[Path, typer.Option(help="Folder for the picture.")] = Path("jisrc-demo"),
    observed: Annotated[
        float, typer.Option(min=0, max=1, help="Fraction of the pixels that are kept.")
    ] = 0.3,
    tau: Annotated[float, typer.Option(help="Weight of the misfit against sparsity.")] = 1e3,
    seed: options.Seed = 0,
) -> None:
    """Hide most pixels of real images, then classify and complete them."""
    with session() as current:
        from jisrc.cli.demo import run_demo

        current.bar.stop()
        run_demo(data, out, observed, tau, seed)
