"""What the readers of all kinds of table give."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

# A file that must be read whole, such as a workbook, may unpack to so many bytes.
MOST_BYTES = 2**29


class Clues(NamedTuple):
    """What is known of a table before it is read."""

    names: Sequence[str] = ()  # that its header may have
    widths: Sequence[int] = ()  # that it may have, if a model without a header is to read it
    header: bool | None = None
    sheet: str | None = None


class Chunk(NamedTuple):
    """Some rows. `cells` has positions as columns, and the rows' numbers from 1 as its index."""

    cells: pd.DataFrame
    done: float  # the fraction of the file that has been read


class Patch(NamedTuple):
    """New values for some columns of a chunk, with NaN where a cell is to stay as it is."""

    chunk: Chunk
    columns: list[int]
    values: np.ndarray


class Table:
    """A table that is read in chunks.

    Attributes:
        names: The header's cells, or "1", "2" and so on if it is not `named`.
        label: The column that the format itself sets apart for labels, if any.
        index: The places of the columns that the format itself sets apart to name the rows.
        comma: Whether numbers in text have a decimal comma.
        only_features: Whether no column is known to hold anything else.
        outputs: The extensions that `rewrite` can write.
    """

    path: Path
    names: list[str]
    named: bool = True
    label: str | None = None
    index: Sequence[int] = ()
    comma: bool = False
    only_features: bool = False
    outputs: tuple[str, ...]

    @property
    def chunk_rows(self) -> int:
        return int(np.clip(2**20 // len(self.names), 16, 4096))

    @property
    def columns(self) -> list[str]:
        """The names without those of the `index`."""
        return [name for place, name in enumerate(self.names) if place not in self.index]

    def chunks(self) -> Iterator[Chunk]:
        raise NotImplementedError

    def rewrite(self, out: Path, patches: Iterable[Patch]) -> None:
        """Write the file again with a patch for each chunk, and all else as it was."""
        raise NotImplementedError


def numbered(count: int) -> list[str]:
    return [str(place + 1) for place in range(count)]


def within_range(values: np.ndarray, kind: np.dtype) -> np.ndarray:
    """The nearest values that a type of integers or floats can hold."""
    if kind.kind == "f":
        return values.clip(np.finfo(kind).min, np.finfo(kind).max).astype(kind)
    # As a float, the largest 64-bit integer is rounded up and would overflow.
    highest = np.floor(np.nextafter(np.iinfo(kind).max + 1.0, 0))
    return values.round().clip(np.iinfo(kind).min, highest).astype(kind)


def check_bytes(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"{path} holds {size / 2**20:,.0f} MB, over the limit of {MOST_BYTES // 2**20} MB "
            "for a format that is read whole; save it as CSV, Parquet or .npy"
        )


def unreadable(path: Path, kind: str, error: Any) -> ValueError:
    return ValueError(f"{path} cannot be read as {kind}: {error}")
