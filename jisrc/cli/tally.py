"""What `predict` keeps of its predictions as they pass, to say how good they were."""

from collections import Counter

import numpy as np

from jisrc.cli.summaries import recall_sentence
from jisrc.estimators import Explanation
from jisrc.features.spelling.cells import HOLES, key, listed, loosely, plural, text
from jisrc.prediction.metrics import area_under_curve

# For the AUC the log odds are counted in bins of this width, so that memory does not grow.
BIN = 1e-3


class Tally:
    """Counts of the true and predicted labels.

    Attributes:
        pairs: How often each true label, or "", came with each predicted one.
        odds: With two classes, how often each true label came with each bin of the log odds.
    """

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

    def add(self, labels: list[str], found: Explanation) -> list[str]:
        """Count a batch, and give the classes that its `labels` stand for."""
        classes = {label: self.truth(label) for label in set(labels)}
        truths = [classes[label] for label in labels]
        self.pairs.update(zip(truths, map(text, found.labels), strict=True))
        self.empty += found.empty.sum()
        if len(self.names) == 2:
            bins = np.diff(np.log(found.probabilities.clip(min=1e-30)))[:, 0] // BIN
            self.odds.update(zip(truths, bins.astype(int).tolist(), strict=True))
        return truths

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
