"""Judge coders on held-out rows: each row once for each observed fraction."""

import numpy as np

from jisrc.core.compilation import place
from jisrc.core.observed import Observed
from jisrc.core.padding import room_for
from jisrc.imputation.filling import by_gaussian, fill_from, has_holes
from jisrc.imputation.model import ImputerConfig
from jisrc.imputation.training import TrainingRows
from jisrc.kernels.coder import Atoms, Limits
from jisrc.kernels.kernel import GROUP_SIZE, KernelCoder
from jisrc.kernels.metric import FEWEST_FOR_OUTLIERS
from jisrc.prediction.classify import nearest_on_host
from jisrc.prediction.head import Head
from jisrc.prediction.model import Member
from jisrc.validation.folds import Plan
from jisrc.validation.splits import Split

# Of more rows than this, a random sample is held out. The interval of an accuracy is then within
# about two points either way.
MOST_HELD_OUT = 2500
# With so many features one random mask is much like another, so a group of rows shares each.
FEWEST_TO_SHARE_MASKS = 256


class Fold:
    """Atoms and a head for one split's training rows, and its held-out rows, in unit ranges.

    Attributes:
        positions: The held-out rows' positions among all rows.
        learnable: Which of them are in a stratum that the training rows have too.
    """

    def __init__(self, rows: Observed, head: Head, split: Split, room: int) -> None:
        self.head, self.positions = head.take(split.train), split.test
        self.held, self.targets = rows.take(split.test), head.targets[split.test]
        self.learnable = np.flatnonzero(self.head.strata.sizes[head.strata.of_row[split.test]])
        # Holes are filled anew, or the held-out rows would be known through the fills.
        self.atoms = Atoms(by_gaussian(rows.take(split.train)).rows, self.head.strata, room)
        self.loss, self.filled = place(self.head.loss(room_for(room)), np.float32), self.held.values
        if has_holes(self.held, rows).any():
            self.filled = fill_from(self.atoms.rows, self.held, ImputerConfig(tau=0), room=0)


class Validator:
    """The folds, and their held-out rows under the masks of each line of the validation.

    Attributes:
        fractions: The fraction of its known entries that a row keeps in each line. The last is 1.
        asked: How many of those lines the plan asks for. The last may have been added.
        samples: For each line, the held-out rows of each fold under their masks.
        positions: The held-out rows' positions among all rows, fold by fold.
    """

    def __init__(self, training: TrainingRows, head: Head, plan: Plan) -> None:
        scaling, room = training.scaling, max(len(split.train) for split in plan.splits)
        rows, self.usable = scaling.apply(training.warped), scaling.usable
        self.head, self.plan, self.smoothing = head, plan, 1 / (len(rows.mask) + 2)
        most = -(-MOST_HELD_OUT // len(plan.splits))
        splits = [
            Split(train, plan.generator.permutation(test)[:most]) for train, test in plan.splits
        ]
        self.folds = [Fold(rows, head, split, room) for split in splits if len(split.test)]
        if not any(len(fold.learnable) for fold in self.folds):
            raise ValueError("no class is in two of the folds, so no label can be validated")
        self.positions = np.concatenate([fold.positions for fold in self.folds])
        ends = np.cumsum([len(fold.targets) for fold in self.folds])
        size = GROUP_SIZE if len(self.usable) >= FEWEST_TO_SHARE_MASKS else 1
        counts = [-(-len(fold.targets) // size) for fold in self.folds]
        lines = plan.masks.series(sum(counts), self.usable, plan.generator)
        self.asked, self.ends = len(lines), ends[:-1]
        lines.setdefault(1.0, np.ones((sum(counts), 1), bool))
        self.fractions = np.array([*lines])
        self.samples = [
            [
                fold.held.keep(own.repeat(size, axis=0)[: len(fold.targets)])
                for fold, own in zip(
                    self.folds, np.split(masks, np.cumsum(counts)[:-1]), strict=True
                )
            ]
            for masks in lines.values()
        ]
        self.masks = np.array([np.vstack([own.mask for own in line]) for line in self.samples])

    def scores(self, coder: KernelCoder, limits: Limits) -> tuple[np.ndarray, float]:
        """The head's scores by line and row, and an outlier score that lies well above theirs."""
        scores, outlying = [], list[float]()
        for at, fold in enumerate(self.folds):
            samples = Observed(
                *map(np.vstack, zip(*(line[at] for line in self.samples), strict=True))
            )
            coded = coder.encode(fold.atoms, samples, limits)
            scores.append(np.stack(np.split(fold.head.scores(coded), len(self.samples))))
            judged = samples.mask.sum(axis=1) >= FEWEST_FOR_OUTLIERS
            outlying.extend(np.extract(judged, coded.outlier_scores))
        threshold = 2 * np.quantile(outlying, 0.99) if outlying else np.finfo(float).max
        return np.concatenate(scores, axis=1), float(threshold)

    def fit_weights(self, scores: np.ndarray) -> np.ndarray:
        """The `Member.weights` for a stack of several coders' `scores`."""
        starts = [0, *self.ends]
        rows = np.hstack(
            [start + fold.learnable for start, fold in zip(starts, self.folds, strict=True)]
        )
        scores = scores[:, : self.asked, rows]
        fractions = self.masks[: self.asked, rows].mean(axis=2).ravel()
        targets = np.tile(self.head.targets[self.positions[rows]], self.asked)
        flat = scores.reshape(len(scores), len(targets), -1)
        return self.head.fit_weights(flat, fractions, targets, 1 / (len(rows) + 2))

    def evaluate(self, members: list[Member], scores: np.ndarray) -> tuple[float, dict, tuple]:
        """The last three fields of `TunedPredictor`, from each member's `scores`."""
        targets, groups = self.head.targets[self.positions], self.plan.groups[self.positions]
        found = []
        for line, masks, own in zip(self.samples, self.masks, scores.swapaxes(0, 1), strict=True):
            total = np.sum([member.weight(masks) for member in members] * own, axis=0)
            outputs = self.head.outputs(total, masks.any(axis=1))
            nearest = [
                fold.head.targets[np.asarray(nearest_on_host(fold.atoms.rows, samples))]
                for fold, samples in zip(self.folds, line, strict=True)
            ]
            found.append(self.head.evaluate(outputs, np.concatenate(nearest), targets, groups))
        table = {name: np.array([line[name] for line in found]) for name in found[0]}
        score = float(next(iter(table.values()))[: self.asked].mean())
        return score, {"p": self.fractions, **table}, (outputs, targets)
