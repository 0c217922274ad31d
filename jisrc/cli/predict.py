"""`jisrc predict`."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jisrc.cli.inputs import Input, load_model, with_names
from jisrc.cli.session import Session, standard_output
from jisrc.core.atomic import replacing
from jisrc.estimators import Explanation
from jisrc.features.spelling.cells import key, number, text
from jisrc.files.images.picture import RGB
from jisrc.files.images.samples import with_channels
from jisrc.files.results import check_format, write_delimited, write_results
from jisrc.files.source import Batch, Layout
from jisrc.report.page import Case, Neighbour, report_page

COLUMNS = ["label", "confidence", "observed"]
# The report shows so many of the least certain samples.
N_UNCERTAIN = 20


class Tally:
    """What is kept of the predictions as they pass: counts, and the least certain."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model, self.layout, self.names = model, layout, list(map(text, model.classes_))
        self.pairs, self.cases, self.empty = Counter[tuple[str, str]](), list[Case](), 0
        spellings = Counter(map(loosely, self.names))
        self.known = {loosely(name): name for name in self.names if spellings[loosely(name)] == 1}

    def add(self, batch: Batch, found: Explanation) -> Iterator[list]:
        """Count a batch's predictions, and give its rows of the output."""
        labels, confidence = list(map(text, found.labels)), found.probabilities.max(axis=1)
        classes = {label: self.known.get(loosely(label), label) for label in set(batch.labels)}
        truths = [classes[label] for label in batch.labels]
        names, observed = batch.identifiers, 1 - batch.holes / batch.sizes
        self.pairs.update(zip(truths, labels, strict=True))
        self.empty += found.empty.sum()
        for at in np.argsort(confidence, kind="stable")[:N_UNCERTAIN]:
            rows = found.rows[at]
            near = list(map(self.neighbour, rows[rows >= 0], found.weights[at]))
            pictures = (batch.values[at].copy(),) if self.layout.image else ()
            shown = (column[at] for column in (names, labels, truths, confidence, observed))
            self.cases.append(Case._make([*shown, near, pictures]))
        self.cases = heapq.nsmallest(N_UNCERTAIN, self.cases, lambda case: case.confidence)
        numbers = (column.round(4).tolist() for column in (confidence, observed))
        return map(list, zip(names, labels, *numbers, strict=True))

    def neighbour(self, row: int, weight: float) -> Neighbour:
        label = self.names[self.model.model_.head.targets[row]]
        picture = self.model.model_.rows[row] if self.layout.image else None
        return Neighbour(self.layout.rows[row], label, weight, picture)

    def summary(self) -> str:
        parts = [f"{self.pairs.total():,} samples classified."]
        judged = Counter({pair: count for pair, count in self.pairs.items() if pair[0]})
        unknown = sum(count for (truth, _), count in judged.items() if truth not in self.names)
        if unknown < (total := judged.total()):
            right = sum(count for (truth, label), count in judged.items() if truth == label)
            parts.append(f"Accuracy: {right / total:.1%} ({right:,} of {total:,}).")
        if unknown:
            parts.append(f"{unknown:,} have a label that the model does not know.")
        if self.empty:
            parts.append(f"{self.empty:,} have nothing observed, and got the largest class.")
        return " ".join(parts)

    def page(self, title: str) -> str:
        cases = list(self.cases)
        if self.layout.image:
            filled = self.model.complete(np.stack([case.pictures[0] for case in cases]))
            show = viewer(self.layout.image, self.model.model_.rows)
            for at, case in enumerate(self.cases):
                near = [each._replace(picture=show(each.picture)) for each in case.neighbours]
                pictures = show(case.pictures[0]), show(filled[at])
                cases[at] = case._replace(neighbours=near, pictures=pictures)
        return report_page(title, self.summary(), self.pairs, cases)


def viewer(shape: list[int], training: np.ndarray) -> Callable[[Any], np.ndarray]:
    """A function that turns a sample into grey or RGB, with the `training` range as 0 to 1.

    Signed and deep images seldom fill the range from black to white, and may lie outside it.
    """
    low, span = training.min(), np.ptp(training) or 1
    return lambda row: with_channels((row.reshape(shape) - low) / span, min(shape[2], RGB))


def loosely(label: str) -> Any:
    """Another file may spell a true label 1.0 for 1, or in other letters."""
    value = number(label)
    return key(label) if value is None or np.isnan(value) else value


def run_predict(
    model_path: Path, test: Input, out: Path | None, report: Path | None, session: Session
) -> None:
    if out:
        check_format(out)
    model, layout = load_model(model_path)
    if not hasattr(model, "classes_"):
        raise ValueError(f"{model_path} was fitted with no labels, so it can only complete")
    session.begin("Classifying")
    source, tally = test.open(layout, session), Tally(model, layout)

    def rows() -> Iterator[list]:
        for batch in source.batches():
            yield from tally.add(batch, model.explain(with_names(batch.values, layout)))
            session.advance(batch.done)

    header = ["id" if key(source.identifier) in COLUMNS else source.identifier, *COLUMNS]
    if out:
        write_results(out, header, rows())
    else:
        with standard_output() as file:
            if file.isatty():
                session.bar.stop()
            write_delimited(file, header, rows())
    session.tell(tally.summary())
    if report:
        session.begin("Writing the report")
        page = tally.page(f"Predictions for {test.path.resolve().name}")
        with replacing(report) as file:
            file.write(page.encode(errors="replace"))
    for path in filter(None, (out, report)):
        session.tell(f"Wrote {path}")
