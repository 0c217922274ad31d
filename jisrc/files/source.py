"""Samples from a user's file or folder, and the layout that a model remembers of them."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jisrc.features.schema import Schema, Typed

# A model keeps its training rows, and fitting holds about a dozen copies of them.
MOST_TRAINING_CELLS, MOST_FEATURES = 2**25, 2**16

Tell = Callable[[str], Any]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a model remembers of its training data. These fields are stored in model files.

    Attributes:
        features: The names of a table's feature columns.
        columns: The names of all its columns, for matching a file without a header.
        named: Whether those names came from a header.
        label: The name of the column of labels, if there is one.
        identifier: The name of the column that names the rows, if there is one.
        image: For images, the height, width and channels to which each is brought.
        rows: The training rows' identifiers.
        holes: For a table, the training cells in whose place the model holds an estimate.
        groups: The name of the column that tells the series apart, if the rows form several.
    """

    features: list[str] = dataclasses.field(default_factory=list)
    columns: list[str] = dataclasses.field(default_factory=list)
    named: bool = False
    label: str | None = None
    identifier: str | None = None
    image: list[int] | None = None
    rows: list[str] = dataclasses.field(default_factory=list)
    holes: np.ndarray | None = None
    groups: str | None = None

    def orders(self) -> list[list[str]]:
        """The lists of columns that a table without a header may have."""
        return [self.features, self.columns, [name for name in self.columns if name != self.label]]


class Fitted(NamedTuple):
    """What a model says on how to read new samples."""

    layout: Layout
    schema: Schema
    missing: Any = None  # its parameter `missing_values`
    numeric: bool = False  # whether it predicts a number


class Batch(NamedTuple):
    """Consecutive samples of a source.

    Attributes:
        values: Has shape (n_samples, n_features), and holds the values of the schema's kinds.
        identifiers: Each sample's name, or else its number.
        labels: Each sample's label, or "" if it has none.
        groups: Each sample's group, or "" if it has none.
        holes: How many values each sample lacks. For an image this is counted before it is
            resized, since resizing closes most holes.
        sizes: How many values each sample has, the missing ones included, counted likewise.
        done: The fraction of the source that has been read.
    """

    values: np.ndarray
    identifiers: list[str]
    labels: list[str]
    groups: list[str]
    holes: np.ndarray
    sizes: np.ndarray
    done: float

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        """All of a source's batches as one."""
        values, *texts, holes, sizes, _ = zip(*batches, strict=True)
        names, labels, groups = (list(itertools.chain(*parts)) for parts in texts)
        return cls(np.vstack(values), names, labels, groups, np.hstack(holes), np.hstack(sizes), 1)

    def take(self, rows: np.ndarray) -> "Batch":
        """Some of the samples."""
        names, labels, groups = ([texts[row] for row in rows] for texts in self[1:4])
        return Batch(
            self.values[rows], names, labels, groups, self.holes[rows], self.sizes[rows], self.done
        )


class Source:
    """A table or a folder of images, which is read in batches.

    Attributes:
        schema: The kinds of the features. For a training table, `read_all` sets it.
        identifier: The heading under which results list the samples' identifiers.
        labelled: Whether the samples have labels.
        numeric: Whether those are quantities. A batch then has them as Python spells numbers.
    """

    path: Path
    layout: Layout
    schema: Schema
    identifier: str
    labelled: bool
    numeric: bool = False

    def typed(self, values: np.ndarray) -> Typed:
        """A batch's values as the estimators take them."""
        return Typed(self.schema, values, self.layout.named)

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        """Write a copy of the source whose holes take their values from `fill(batch)`."""
        raise NotImplementedError

    def correct(self, out: Path, values: np.ndarray, wrong: np.ndarray) -> None:
        """Write a copy of the source that has `values` where it is `wrong`, and keeps its holes.

        Both arrays have a row for each of the source's samples.
        """
        raise NotImplementedError

    def check_output(self, out: Path) -> None:
        """Refuse a name that `complete` and `correct` could not write to."""
        raise NotImplementedError

    def title(self, place: int) -> str:
        """What results call a feature."""
        raise NotImplementedError

    def cell(self, place: int, value: float) -> Any:
        """A value of a feature as the source spells it."""
        raise NotImplementedError

    def as_written(self, batch: Batch) -> Batch:
        """The samples that a copy of the source has, given the `batch` from `read_all`."""
        return batch

    def check_training_size(self, cells: float) -> None:
        if cells > MOST_TRAINING_CELLS:
            remedy = "a smaller --size or fewer images" if self.layout.image else "fewer rows"
            raise ValueError(
                f"{self.path} has about {cells:,.0f} values, over the limit of "
                f"{MOST_TRAINING_CELLS:,} for training; use {remedy}"
            )

    def read_all(self, progress: Callable[[float], Any]) -> Batch:
        """Read all samples as one batch, for training."""
        batches, cells = [], 0
        for batch in self.batches():
            batches.append(batch)
            cells += batch.values.size
            # The first rows give a rough estimate, so a file far too large is refused at once.
            estimate = cells / batch.done
            self.check_training_size(estimate if estimate > 1.5 * MOST_TRAINING_CELLS else cells)
            progress(batch.done)
        if sum(len(batch.values) for batch in batches) < 2:
            raise ValueError(f"{self.path} has one sample, and training needs two or more")
        return Batch.joined(batches)


def in_turn(rows: np.ndarray) -> Callable[[Batch], np.ndarray]:
    """A function that hands each batch of a source its own part of the `rows`."""
    end = 0

    def part(batch: Batch) -> np.ndarray:
        nonlocal end
        start, end = end, end + len(batch.values)
        return rows[start:end]

    return part
