"""The commands and their arguments. Each imports its work when it runs, to keep `--help` fast."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jisrc.cli.session import session

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False)


DemoSet = Literal["digits", "faces"]
Loss = Literal["squared", "absolute", "huber"]
DATA = "A table (CSV, TSV, Excel, Parquet, .npy, .npz, .mat) or a folder of images."
KINDS = (
    "A column's kind, such as zip=category or 'size=S<M<L'; repeat. The kinds are continuous, "
    "whole, boolean, tick, category, ordered, date, duration, identifier and text."
)
Data = Annotated[Path, typer.Argument(help=DATA, show_default=False)]
Model = Annotated[Path, typer.Argument(help="The file that 'fit' wrote.", show_default=False)]
Filled = Annotated[Path, option("A file of the table's kind, or a folder for the images.")]
Label = Annotated[str | None, option("The labels' column: a name, a number from 1, or 'last'.")]
Identifier = Annotated[str | None, option("The column that names the rows.", "--id")]
Ignore = Annotated[list[str] | None, option("Columns that are no features; repeat, or use commas.")]
Groups = Annotated[str | None, option("Rows that agree in this column are held out together.")]
Sheet = Annotated[str | None, option("The workbook's sheet.")]
Header = Annotated[bool | None, option("Whether the table has one.", "--header/--no-header")]
Kinds = Annotated[list[str] | None, option(KINDS, "--kind")]
Missing = Annotated[
    list[str] | None, option("Codes for a hole, such as -999 or glucose=0; repeat, or use commas.")
]
Encoding = Annotated[str | None, option("A text file's encoding, such as cp1250 or shift_jis.")]
Decimal = Annotated[
    Literal[".", ","] | None, option("The decimal mark, if the cells leave it open.")
]
DayFirst = Annotated[
    bool | None,
    option("How to read 01/02/2024, if the cells leave it open.", "--day-first/--month-first"),
]
Task = Annotated[
    Literal["classes", "numbers"] | None, option("What the labels are, if they leave it open.")
]
Masks = Annotated[Path | None, option("A folder laid out like the images; black is missing.")]
Size = Annotated[str | None, option("Bring the images to this width and height, such as 64x48.")]
Tau = Annotated[float | None, option("Skip tuning, and use the paper's model with this tau.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of the splits and the masks.")]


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
    train: Data,
    out: Annotated[Path, option("The model's file.")],
    label: Label = None,
    identifier: Identifier = None,
    ignore: Ignore = None,
    kinds: Kinds = None,
    task: Task = None,
    groups: Groups = None,
    sheet: Sheet = None,
    header: Header = None,
    missing: Missing = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
    masks: Masks = None,
    size: Size = None,
    tau: Tau = None,
    loss: Annotated[Loss | None, option("'absolute' or 'huber' withstands wrong entries.")] = None,
    balanced: Annotated[
        bool, option("Make all classes count equally, however rare.", "--balanced")
    ] = False,
    seed: Seed = 0,
) -> None:
    """Learn classes or a number from a table, or classes from a folder of images for each."""
    with session([train, masks], [out]) as current:
        from jisrc.cli.fit import Input, Settings, run_fit

        run_fit(Input.of(train, locals()), out, Settings(tau, loss, balanced, seed), current)


@app.command()
def predict(
    model: Model,
    test: Data,
    out: Annotated[Path | None, option("CSV, TSV, .xlsx or Parquet; else standard output.")] = None,
    report: Annotated[Path | None, option("Also write this HTML page.")] = None,
    label: Label = None,
    identifier: Identifier = None,
    sheet: Sheet = None,
    header: Header = None,
    missing: Missing = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
    masks: Masks = None,
) -> None:
    """Give each row or image a label and a confidence, or a number and an interval."""
    with session([model, test, masks], [out, report]) as current:
        from jisrc.cli.predict import Input, run_predict

        run_predict(model, Input.of(test, locals()), out, report, current)


@app.command()
def complete(
    model: Model,
    test: Data,
    out: Filled,
    sheet: Sheet = None,
    header: Header = None,
    missing: Missing = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
    masks: Masks = None,
) -> None:
    """Write the input again with its holes filled."""
    with session([model, test, masks], [out]) as current:
        from jisrc.cli.filling import Input, run_complete

        run_complete(model, Input.of(test, locals()), out, current)


@app.command()
def impute(
    table: Data,
    out: Filled,
    low_rank: Annotated[bool, option("Use matrix completion: faster.", "--low-rank")] = False,
    identifier: Identifier = None,
    ignore: Ignore = None,
    kinds: Kinds = None,
    sheet: Sheet = None,
    header: Header = None,
    missing: Missing = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
    masks: Masks = None,
    seed: Seed = 0,
) -> None:
    """Fill the holes of a table from the table itself, with no model."""
    with session([table, masks], [out]) as current:
        from jisrc.cli.filling import Input, run_impute

        run_impute(Input.of(table, locals()), out, low_rank, seed, current)


@app.command()
def separate(
    frames: Annotated[Path, typer.Argument(help="A folder of frames.", show_default=False)],
    out: Annotated[Path, option("The folder for background/ and foreground/.")],
    masks: Masks = None,
    size: Size = None,
) -> None:
    """Split the frames of a still camera into the background and what moves."""
    with session([frames, masks], [out / "background", out / "foreground"]) as current:
        from jisrc.cli.separate import run_separate

        run_separate(frames, out, masks, size, current)


@app.command()
def sweep(
    data: Data,
    out: Annotated[Path, option("The folder for sweep.csv and sweep.png.")],
    label: Label = None,
    identifier: Identifier = None,
    ignore: Ignore = None,
    kinds: Kinds = None,
    task: Task = None,
    groups: Groups = None,
    sheet: Sheet = None,
    header: Header = None,
    missing: Missing = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
    masks: Masks = None,
    size: Size = None,
    tau: Tau = None,
    repeats: Annotated[int, typer.Option(min=1, help="How many folds are tested.")] = 3,
    seed: Seed = 0,
) -> None:
    """Measure how much may be missing: accuracy against the observed fraction."""
    with session([data, masks], [out / "sweep.csv", out / "sweep.png"]) as current:
        from jisrc.cli.sweep import Input, run_sweep

        run_sweep(Input.of(data, locals()), out, tau, repeats, seed, current)


@app.command()
def demo(
    data: Annotated[DemoSet, typer.Argument(help="The faces need the 'faces' extra.")] = "digits",
    out: Annotated[Path, typer.Option(help="Folder for the picture.")] = Path("jisrc-demo"),
    observed: Annotated[
        float, typer.Option(min=0, max=1, help="Fraction of the pixels that are kept.")
    ] = 0.3,
    tau: Annotated[float, typer.Option(help="Weight of the misfit against sparsity.")] = 1e3,
    seed: Seed = 0,
) -> None:
    """Hide most pixels of real images, then classify and complete them."""
    with session() as current:
        from jisrc.cli.demo import run_demo

        current.bar.stop()
        run_demo(data, out, observed, tau, seed)
