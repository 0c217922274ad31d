"""The arguments and options that several commands share, with their help."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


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
Series = Annotated[
    str | None, option("Rows that agree in this column form one series, such as a station's.")
]
Time = Annotated[
    str | None, option("The column that orders the rows; by default, one of dates in order.")
]
NoTime = Annotated[bool, option("Do not fill from the rows before and after.", "--no-time")]
Bounds = Annotated[
    list[str] | None, option("Limits for the fills, such as age=0:120 or income=0:; repeat.")
]
Raw = Annotated[
    bool, option("Fill in expectations: unrounded, and held only by --bounds.", "--raw")
]
Changes = Annotated[
    Path | None, option("Also list each filled cell with its interval: CSV, TSV, .xlsx or Parquet.")
]
Report = Annotated[Path | None, option("Also write this HTML page.")]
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
