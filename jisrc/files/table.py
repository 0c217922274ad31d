"""The interface that the reader of each table format implements."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import pandas as pd

from jisrc.core.atomic import replacing

# A file that must be read whole, such as a workbook, may unpack to at most this many bytes.
MOST_BYTES = 2**29


class Clues(NamedTuple):
    """What is known of a table before it is read, which helps to find its sheet and header.

    Attributes:
        names: Names that its header is expected to have.
        widths: The numbers of columns that a model trained without a header accepts.
        header: Whether it has a header, or None if the reader is to judge that.
        sheet: The title of the sheet that holds it, or None if the reader is to choose.
        encoding: The encoding of a text file, or None if it is to be detected.
    """

    names: Sequence[str] = ()
    widths: Sequence[int] = ()
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None


class Chunk(NamedTuple):
    """Consecutive rows of a table.

    The columns of `cells` are positions from 0, and its index has the file's row numbers from 1.
    """

    cells: pd.DataFrame
    done: float  # the fraction of the file that has been read


class Table:
    """A table that is read in chunks.

    Attributes:
        names: The header's cells, or "1", "2" and so on if it is not `named`.
        label: The column that the format itself sets apart for labels, if any.
        index: The positions of the columns that the format itself sets apart to name the rows.
        separator: The mark between the cells of a text file, and empty for any other format.
        encoding: The encoding of a text file.
        only_features: Whether every column is a feature, so that a blank row is a sample too.
        keeps_last_blanks: Whether the blank rows that end such a table are always samples.
        skipped: How many rows of empty cells the last full pass over `chunks` left out.
        outputs: The extensions that `rewrite` can write.
    """

    path: Path
    names: list[str]
    named: bool = True
    label: str | None = None
    index: Sequence[int] = ()
    separator: str = ""
    encoding: str = "utf-8"
    only_features: bool = False
    keeps_last_blanks: bool = False
    skipped: int = 0
    outputs: tuple[str, ...]

    @property
    def chunk_rows(self) -> int:
        """How many rows a chunk has. About a million cells at a time is a rule of thumb."""
        return int(np.clip(2**20 // len(self.names), 16, 4096))

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are not part of the `index`."""
        return [name for place, name in enumerate(self.names) if place not in self.index]

    def chunks(self) -> Iterator[Chunk]:
        raise NotImplementedError

    def rewrite(self, file: BinaryIO, patches: Iterable[pd.DataFrame]) -> None:
        """Write a copy of the table with new values in some cells, and all else as it was.

        There is one patch for each chunk. It has the chunk's index and some of its columns, and
        holds NaN or None wherever a cell is to stay as it is. A new value is a string, a number, a
        boolean, a time of day, a `Timedelta`, a `Timestamp` with no zone, which is in UTC if its
        column has one, or any value that `chunks` gave for another cell of its column.
        """
        raise NotImplementedError

    def check_output(self, out: Path) -> None:
        """Refuse a name whose extension is not that of the table's own format."""
        name = Path(out.name.lower())
        extension = Path(name.stem).suffix + ".gz" if name.suffix == ".gz" else name.suffix
        if extension not in self.outputs:
            ending = self.outputs[-1] or ".csv"
            raise ValueError(f"--out keeps the layout of {self.path}, so it must end in {ending}")

    def save(self, out: Path, patches: Iterable[pd.DataFrame]) -> None:
        """Write the table with its patches to `out`, compressed if that name ends in .gz."""
        self.check_output(out)
        with replacing(out) as file:
            if out.suffix.lower() != ".gz":
                return self.rewrite(file, patches)
            # With no name and no time in its header, the same table gives the same bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                self.rewrite(cast(BinaryIO, packed), patches)


def numbered(count: int) -> list[str]:
    """The names "1", "2" and so on, for columns or rows that have none."""
    return [str(place + 1) for place in range(count)]


def native(value: Any) -> Any:
    """Python's own number or boolean for one of NumPy's, and any other value as it is."""
    return value.item() if isinstance(value, np.number | np.bool_) else value


def within_range(values: np.ndarray, kind: np.dtype) -> np.ndarray:
    """The nearest values that a type of integers or floats can hold."""
    if kind.kind == "f":
        return values.clip(np.finfo(kind).min, np.finfo(kind).max).astype(kind)
    # As a float, the largest 64-bit integer is rounded up and would overflow.
    highest = np.floor(np.nextafter(np.iinfo(kind).max + 1.0, 0))
    return values.round().clip(np.iinfo(kind).min, highest).astype(kind)


def check_bytes(path: Path, size: int) -> None:
    """Refuse a file that would take `size` bytes of memory, if that is over the limit."""
    if size > MOST_BYTES:
        raise ValueError(
            f"{path} holds {size / 2**20:,.0f} MB, over the limit of {MOST_BYTES // 2**20} MB "
            "for a format that is read whole; save it as CSV, Parquet or .npy"
        )


def unreadable(path: Path, kind: str, error: Any) -> ValueError:
    return ValueError(f"{path} cannot be read as {kind}: {error}")
