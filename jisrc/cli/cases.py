"""The least certain samples, as the report shows them beside the rows that explain them."""

import heapq
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.cli.tally import Verdicts
from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import text
from jisrc.files.images.picture import RGB
from jisrc.files.images.samples import with_channels
from jisrc.files.source import Batch, Layout
from jisrc.report.predictions import Case, Neighbour

# The report shows so many samples, and so many of a table's columns.
N_UNCERTAIN, MOST_COLUMNS = 20, 40


class Kept(NamedTuple):
    doubt: float
    case: Case
    values: np.ndarray
    atoms: Sequence[int] = ()  # the position in the model of each of the case's neighbours


class Uncertain:
    """Keeps the least certain samples as the batches pass."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model, self.layout, self.kept = model, layout, list[Kept]()

    def add(self, batch: Batch, verdicts: Verdicts) -> None:
        for at in np.argsort(-verdicts.doubts, kind="stable")[:N_UNCERTAIN].tolist():
            case = Case(
                batch.identifiers[at], *verdicts.describe(at), 1 - batch.holes[at] / batch.sizes[at]
            )
            self.kept.append(Kept(verdicts.doubts[at], case, batch.values[at].copy()))
        self.kept = heapq.nlargest(N_UNCERTAIN, self.kept, lambda kept: kept.doubt)

    def cases(self) -> list[Case]:
        """Only these few are explained, as that takes far longer than to predict."""
        model, layout = self.model, self.layout
        samples = Typed(model.schema_, np.stack([kept.values for kept in self.kept]))
        found, targets = model.explain(samples), model.model_.head.targets
        atom_of = {row: atom for atom, row in enumerate(model.sources_.tolist())}
        targets = model.classes_[targets] if hasattr(model, "classes_") else targets
        for at, kept in enumerate(self.kept):
            atoms = [atom_of[row] for row in found.rows[at].tolist() if row >= 0]
            pairs = zip(atoms, found.weights[at], strict=False)
            near = [
                Neighbour(layout.rows[atom], text(targets[atom]), weight) for atom, weight in pairs
            ]
            self.kept[at] = kept._replace(case=kept.case._replace(neighbours=near), atoms=atoms)
        return (
            self.pictured(layout.image, samples)
            if layout.image
            else [*map(self.tabulated, self.kept)]
        )

    def pictured(self, shape: list[int], samples: Typed) -> list[Case]:
        rows, cases = self.model.model_.rows, []
        show = viewer(shape, rows)
        for (_, case, values, atoms), filled in zip(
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
        (_, case, values, atoms), encoder = kept, self.model.encoder_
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
