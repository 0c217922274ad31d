"""The least certain samples, as the report shows them beside the rows that explain them."""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jisrc.estimators import Explanation
from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import text
from jisrc.files.images.picture import RGB
from jisrc.files.images.samples import with_channels
from jisrc.files.source import Batch, Layout
from jisrc.report.page import Case, Neighbour

# The report shows so many samples, and so many of a table's columns.
N_UNCERTAIN, MOST_COLUMNS = 20, 40


class Kept(NamedTuple):
    case: Case
    values: np.ndarray
    atoms: list[int]  # the position in the model of each of the case's neighbours


class Uncertain:
    """Keeps the least certain samples as the batches pass."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model, self.layout, self.kept = model, layout, list[Kept]()
        self.atom_of = {row: atom for atom, row in enumerate(model.sources_.tolist())}

    def add(self, batch: Batch, truths: list[str], found: Explanation) -> None:
        confidence, targets = found.probabilities.max(axis=1), self.model.model_.head.targets
        for at in np.argsort(confidence, kind="stable")[:N_UNCERTAIN]:
            atoms = [self.atom_of[row] for row in found.rows[at].tolist() if row >= 0]
            near = [
                Neighbour(self.layout.rows[atom], text(self.model.classes_[targets[atom]]), weight)
                for atom, weight in zip(atoms, found.weights[at], strict=False)
            ]
            observed = 1 - batch.holes[at] / batch.sizes[at]
            case = Case(
                batch.identifiers[at],
                text(found.labels[at]),
                truths[at],
                confidence[at],
                observed,
                near,
            )
            self.kept.append(Kept(case, batch.values[at].copy(), atoms))
        self.kept = heapq.nsmallest(N_UNCERTAIN, self.kept, lambda kept: kept.case.confidence)

    def cases(self) -> list[Case]:
        return (
            self.pictured(self.layout.image)
            if self.layout.image
            else list(map(self.tabulated, self.kept))
        )

    def pictured(self, shape: list[int]) -> list[Case]:
        rows, cases = self.model.model_.rows, []
        samples = Typed(self.model.schema_, np.stack([kept.values for kept in self.kept]))
        show = viewer(shape, rows)
        for (case, values, atoms), filled in zip(
            self.kept, self.model.complete(samples), strict=True
        ):
            near = [
                each._replace(picture=show(rows[atom]))
                for each, atom in zip(case.neighbours, atoms, strict=True)
            ]
            cases.append(case._replace(neighbours=near, pictures=(show(values), show(filled))))
        return cases

    def tabulated(self, kept: Kept) -> Case:
        """With the values of the sample and its neighbours. In a wide table, some that it has."""
        (case, values, atoms), encoder = kept, self.model.encoder_
        places = np.flatnonzero(encoder.used)
        places = np.sort(places[np.argsort(np.isnan(values[places]), kind="stable")[:MOST_COLUMNS]])
        rows = encoder.fill(
            np.full((len(atoms), len(values)), np.nan), self.model.model_.rows[atoms]
        )
        if self.layout.holes is not None:
            rows[self.layout.holes[atoms]] = np.nan

        def texts(row: np.ndarray) -> list[str]:
            kinds = (encoder.schema[place] for place in places)
            return [
                "" if np.isnan(value) else "unseen" if np.isinf(value) else kind.described(value)
                for kind, value in zip(kinds, row[places].tolist(), strict=True)
            ]

        near = [
            each._replace(values=texts(row))
            for each, row in zip(case.neighbours, rows, strict=True)
        ]
        names, ignored = (
            [self.layout.features[place] for place in places],
            encoder.ignored(values[None])[0, places],
        )
        return case._replace(
            neighbours=near, columns=names, values=texts(values), ignored=ignored.tolist()
        )


def viewer(shape: list[int], training: np.ndarray) -> Callable[[Any], np.ndarray]:
    """A function that turns a sample into grey or RGB, with the `training` range as 0 to 1.

    Signed and deep images seldom fill the range from black to white, and may lie outside it.
    """
    low, span = training.min(), np.ptp(training) or 1
    return lambda row: with_channels((row.reshape(shape) - low) / span, min(shape[2], RGB))
