"""What `predict` keeps of its predictions as they pass, to say how good they were."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jisrc.cli.summaries import figure, recall_sentence
from jisrc.estimators import Estimate, Explanation
from jisrc.features.spelling.cells import HOLES, key, listed, loosely, plural, text
from jisrc.prediction.metrics import area_under_curve
from jisrc.report.page import plotted
from jisrc.report.predictions import confusions

# For the AUC the log odds are counted in bins of this width, so that memory does not grow.
BIN = 1e-3
# The report plots so many true and predicted numbers.
MOST_POINTS = 3000


class Verdicts(NamedTuple):
    """A batch's predictions. Each field has an entry for each sample."""

    columns: list[list]  # of the output, under a tally's `headings`
    doubts: np.ndarray  # higher where a prediction is less certain
    # For a sample's position: its prediction, its truth or "", its certainty, and if it is wrong.
    describe: Callable[[int], tuple[str, str, str, bool]]


class ClassTally:
    """Counts of the true and predicted labels.

    Attributes:
        pairs: How often each true label, or "", came with each predicted one.
        odds: With two classes, how often each true label came with each bin of the log odds.
    """

    headings = "label", "confidence"

    def __init__(self, classes: np.ndarray) -> None:
        self.names, self.empty = list(map(text, classes)), 0
        self.pairs, self.odds = Counter[tuple[str, str]](), Counter[tuple[str, int]]()
        spellings = Counter(map(loosely, self.names))
        self.alike = {loosely(name): name for name in self.names if spellings[loosely(name)] == 1}

    def truth(self, label: str) -> str:
        """The class that a file's label stands for, which may be 1.0 for 1, or in other letters."""
        if label in self.names:
            return label
        return "" if key(label) in HOLES else self.alike.get(loosely(label), label)

    def add(self, labels: list[str], found: Explanation) -> Verdicts:
        """Count a batch, given the file's `labels`."""
        classes = {label: self.truth(label) for label in set(labels)}
        truths = [classes[label] for label in labels]
        said, confidence = list(map(text, found.labels)), found.probabilities.max(axis=1)
        self.pairs.update(zip(truths, said, strict=True))
        self.empty += found.empty.sum()
        if len(self.names) == 2:
            bins = np.diff(np.log(found.probabilities.clip(min=1e-30)))[:, 0] // BIN
            self.odds.update(zip(truths, bins.astype(int).tolist(), strict=True))

        def describe(at: int) -> tuple[str, str, str, bool]:
            return (
                said[at],
                truths[at],
                f"confidence {confidence[at]:.0%}",
                truths[at] not in ("", said[at]),
            )

        return Verdicts([said, confidence.round(4).tolist()], -confidence, describe)

    def overview(self) -> str:
        return confusions(self.pairs)

    def summary(self) -> list[str]:
        parts, sizes = [f"{plural(self.pairs.total(), 'sample')} classified."], Counter[str]()
        for (truth, _), count in self.pairs.items():
            sizes[truth] += count
        judged, own = sizes.total() - sizes[""], np.array([sizes[name] for name in self.names])
        right = np.array([self.pairs[name, name] for name in self.names])
        recalls = right / np.where(own > 0, own, np.nan)
        if own.any():
            parts.append(f"Accuracy: {right.sum() / judged:.1%} ({right.sum():,} of {judged:,}).")
            parts.append(f"Balanced accuracy: {np.nanmean(recalls):.1%}.")
        if self.odds and own.all():
            known = [
                (truth == self.names[1], at, count)
                for (truth, at), count in self.odds.items()
                if truth in self.names
            ]
            parts.append(f"AUC: {area_under_curve(*map(np.array, zip(*known, strict=True))):.3f}.")
        lines = [" ".join(parts), *[recall_sentence(self.names, recalls, own)] * int(own.any())]
        if judged and sizes[""]:
            lines.append(f"Not scored for want of a label: {plural(sizes[''], 'sample')}.")
        if judged > own.sum():
            lines.append(
                f"With a label that is no class: {plural(judged - own.sum(), 'sample')}, "
                f"such as {min(sizes.keys() - {'', *self.names})!r}. "
                f"The classes are {listed(self.names)}."
            )
        if self.empty:
            lines.append(
                f"With nothing observed, so labelled by the prior: {plural(self.empty, 'sample')}."
            )
        return lines


class NumberTally:
    """Sums of the errors, and the first pairs of a true and a predicted number."""

    headings = "prediction", "low", "high"

    def __init__(self, mean: float) -> None:
        self.mean, self.count, self.empty = mean, 0, 0
        self.sums, self.pairs = np.zeros(6), np.zeros((0, 2))

    def add(self, labels: list[str], found: Estimate) -> Verdicts:
        truths = np.array([label or "nan" for label in labels], float)
        errors, shifted = found.predictions - truths, truths - self.mean
        inside, known = (found.low <= truths) & (truths <= found.high), truths == truths
        self.sums += np.c_[known, errors**2, np.abs(errors), shifted, shifted**2, inside][
            known
        ].sum(axis=0)
        self.pairs = np.r_[self.pairs, np.c_[truths, found.predictions][known]][:MOST_POINTS]
        self.count, self.empty = self.count + len(labels), self.empty + found.empty.sum()
        # A digit far below an interval's width says nothing.
        places = (
            (4 - np.log10((found.high - found.low).clip(min=1e-300)))
            .clip(0, 300)
            .astype(int)
            .tolist()
        )
        columns = [list(map(round, own.tolist(), places)) for own in found[:3]]

        def describe(at: int) -> tuple[str, str, str, bool]:
            said, low, high = (figure(own[at]) for own in found[:3])
            return (
                said,
                labels[at],
                f"90% interval {low} to {high}",
                bool(known[at] and not inside[at]),
            )

        return Verdicts(columns, found.high - found.low, describe)

    def overview(self) -> str:
        from jisrc.report.curves import scatter  # Matplotlib is slow to import.

        return plotted("True against predicted", scatter(*self.pairs.T)) if len(self.pairs) else ""

    def summary(self) -> list[str]:
        lines, judged = (
            [f"{plural(self.count, 'sample')} predicted, each with a 90% interval."],
            int(self.sums[0]),
        )
        if judged:
            squared, absolute, shift, plain, inside = self.sums[1:] / judged
            explained = (
                f" R²: {1 - squared / (plain - shift**2):.3f}."
                if plain - shift**2 > 1e-9 * plain
                else ""
            )
            lines.append(
                f"RMSE: {figure(squared**0.5)}, against {figure(plain**0.5)} for the training "
                f"mean. MAE: {figure(absolute)}.{explained} "
                f"The intervals hold {inside:.0%} of the truths."
            )
        if 0 < judged < self.count:
            lines.append(
                f"Not scored for want of a label: {plural(self.count - judged, 'sample')}."
            )
        if self.empty:
            lines.append(
                f"With nothing observed, so given the mean: {plural(self.empty, 'sample')}."
            )
        return lines
