"""Samples from a user's file or folder, and the layout that a model remembers of them."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# A model keeps its training rows, and fitting holds about a dozen copies of them.
MOST_TRAINING_CELLS, MOST_FEATURES = 2**25, 2**16

Tell = Callable[[str], Any]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Its fields are part of the model file's format.

    Attributes:
        features: The names of a table's feature columns.
        columns: The names of all its columns, for matching a file without a header.
        named: Whether those names came from a header.
        image: For images: the height, width and channels to which each is brought.
        rows: The training rows' identifiers.
    """

    features: list[str] = dataclasses.field(default_factory=list)
    columns: list[str] = dataclasses.field(default_factory=list)
    named: bool = False
    label: str | None = None
    identifier: str | None = None
    image: list[int] | None = None
    rows: list[str] = dataclasses.field(default_factory=list)

    def orders(self) -> list[list[str]]:
        """The columns that a table without a header may have."""
        return [self.features, self.columns, [name for name in self.columns if name != self.label]]


class Batch(NamedTuple):
    """Samples with NaN where missing. A label or group is "" where there is none.

    Resizing an image closes most of its holes, so `own_counts` has a row for each sample with the
    numbers of its missing and of all its values in the file. It is None for a table.
    """

    values: np.ndarray
    identifiers: list[str]
    labels: list[str]
    groups: list[str]
    done: float  # the fraction of the source that has been read
    own_counts: np.ndarray | None = None

    @property
    def holes(self) -> np.ndarray:
        """How many values each sample lacks in its file."""
        counts = self.own_counts
        return np.isnan(self.values).sum(axis=1) if counts is None else counts[:, 0]

    @property
    def sizes(self) -> np.ndarray:
        """How many values each sample has in its file, the missing ones included."""
        counts = self.own_counts
        return np.full(len(self.values), self.values.shape[1]) if counts is None else counts[:, 1]


class Source:
    """`identifier` is the heading under which the samples' identifiers are written."""

    path: Path
    layout: Layout
    identifier: str
    labelled: bool

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        """Write the source again, with its holes as `fill` has them."""
        raise NotImplementedError

    def check_training_size(self, cells: float) -> None:
        if cells > MOST_TRAINING_CELLS:
            remedy = "a smaller --size or fewer images" if self.layout.image else "fewer rows"
            raise ValueError(
                f"{self.path} has about {cells:,.0f} values, over the limit of "
                f"{MOST_TRAINING_CELLS:,} for training; use {remedy}"
            )

    def read_all(self, progress: Callable[[float], Any]) -> Batch:
        """All samples, for training."""
        batches, cells = [], 0
        for batch in self.batches():
            batches.append(batch)
            cells += batch.values.size
            # The first rows foretell the size roughly, so a file far too large is refused at once.
            foretold = cells / batch.done
            self.check_training_size(foretold if foretold > 1.5 * MOST_TRAINING_CELLS else cells)
            progress(batch.done)
        if sum(len(batch.values) for batch in batches) < 2:
            raise ValueError(f"{self.path} has one sample, and training needs two or more")
        values, *texts, _, counts = zip(*batches, strict=True)
        identifiers, labels, groups = (list(itertools.chain(*parts)) for parts in texts)
        own_counts = None if counts[0] is None else np.vstack(counts)
        return Batch(np.vstack(values), identifiers, labels, groups, 1.0, own_counts)
