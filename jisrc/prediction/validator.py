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
from jisrc.validation.lines import Lines
from jisrc.validation.splits import Split

# With so many features one random mask is much like another, so a group of rows shares each.
FEWEST_TO_SHARE_MASKS = 256


class Fold:
    """Atoms and a head for one split's training rows, and its held-out rows, in unit ranges.

    Attributes:
        learnable: Which held-out rows are in a stratum that the training rows have too.
    """

    def __init__(self, rows: Observed, head: Head, split: Split, room: int) -> None:
        self.head = head.take(split.train)
        self.held, self.targets = rows.take(split.test), head.targets[split.test]
        self.learnable = np.flatnonzero(self.head.strata.sizes[head.strata.of_row[split.test]])
        # Holes are filled anew, or the held-out rows would be known through the fills.
        self.atoms = Atoms(by_gaussian(rows.take(split.train)).rows, self.head.strata, room)
        self.loss, self.filled = place(self.head.loss(room_for(room)), np.float32), self.held.values
        if has_holes(self.held, rows).any():
            self.filled = fill_from(self.atoms.rows, self.held, ImputerConfig(tau=0), room=0)


class Validator:
    """The folds, and the `lines` of their held-out rows."""

    def __init__(self, training: TrainingRows, head: Head, plan: Plan) -> None:
        scaling, plan = training.scaling, plan.thinned()
        rows, self.usable = scaling.apply(training.warped), scaling.usable
        self.head, self.plan, self.smoothing = head, plan, 1 / (len(rows.mask) + 2)
        sharing = GROUP_SIZE if len(self.usable) >= FEWEST_TO_SHARE_MASKS else 1
        self.lines = Lines(rows, self.usable, plan, sharing)
        room = max(len(train) for train, _ in plan.splits)
        self.folds = [Fold(rows, head, split, room) for split in self.lines.splits]
        if not any(len(fold.learnable) for fold in self.folds):
            raise ValueError("no class is in two of the folds, so no label can be validated")

    def scores(self, coder: KernelCoder, limits: Limits) -> tuple[np.ndarray, float]:
        """The head's scores by line and row, and an outlier score that lies well above theirs."""
        scores, outlying = [], list[float]()
        for fold, samples in zip(self.folds, self.lines.samples, strict=True):
            coded = coder.encode(fold.atoms, samples, limits)
            scores.append(fold.head.scores(coded))
            judged = samples.mask.sum(axis=1) >= FEWEST_FOR_OUTLIERS
            outlying.extend(np.extract(judged, coded.outlier_scores))
        threshold = 2 * np.quantile(outlying, 0.99) if outlying else np.finfo(float).max
        return self.lines.gather(scores), float(threshold)

    def fit_weights(self, scores: np.ndarray) -> np.ndarray:
        """The `Member.weights` for a stack of several coders' `scores`."""
        lines = self.lines
        starts = zip([0, *lines.ends], self.folds, strict=False)
        rows = np.hstack([start + fold.learnable for start, fold in starts])
        fractions = lines.masks[: lines.asked, rows].mean(axis=2).ravel()
        targets = np.tile(self.head.targets[lines.positions[rows]], lines.asked)
        flat = scores[:, : lines.asked, rows].reshape(len(scores), len(targets), -1)
        return self.head.fit_weights(flat, fractions, targets, 1 / (len(rows) + 2))

    def evaluate(self, members: list[Member], scores: np.ndarray) -> tuple[float, dict, tuple]:
        """The last three fields of `TunedPredictor`, from each member's `scores`."""
        head, lines, outputs = self.head, self.lines, []
        for masks, own in zip(lines.masks, scores.swapaxes(0, 1), strict=True):
            total = np.sum([member.weight(masks) for member in members] * own, axis=0)
            outputs.append(head.outputs(total, masks.any(axis=1)))
        nearest = [
            fold.head.targets[np.asarray(nearest_on_host(fold.atoms.rows, samples))]
            for fold, samples in zip(self.folds, lines.samples, strict=True)
        ]
        score, table = lines.table(
            head.evaluate, np.array(outputs), lines.gather(nearest), head.targets
        )
        return score, table, (outputs[-1], head.targets[lines.positions])
