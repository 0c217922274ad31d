"""The lines of a validation: the same held-out rows with their own holes, and with more."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jisrc.core.observed import Observed
from jisrc.validation.folds import Plan
from jisrc.validation.splits import Split

# Of more rows than this, a random sample is held out. The interval of an accuracy is then within
# about two points either way.
MOST_HELD_OUT = 2500
# Wide rows cost more, so they are limited to so many entries in all, but to no fewer than 200 rows.
MOST_ENTRIES, FEWEST_HELD_OUT = 2**17, 200


class Lines:
    """Each held-out row once for each observed fraction. So many rows as `sharing` share a mask.

    Attributes:
        splits: The plan's, with no more held-out rows than the limit.
        positions: The held-out rows' positions among all rows, split by split.
        ends: Where each split's end among those.
        fractions: The fraction of its known entries that a row keeps in each line. The last is 1.
        asked: How many of those lines the plan asks for. The last may have been added.
        samples: For each split, its held-out rows under their masks, one line after another.
        masks: Those masks, by line and held-out row.
    """

    def __init__(self, rows: Observed, usable: np.ndarray, plan: Plan, sharing: int = 1) -> None:
        width = len(usable) if plan.masks.columns is None else len(np.unique(plan.masks.columns))
        most = min(max(MOST_ENTRIES // width, FEWEST_HELD_OUT), MOST_HELD_OUT)
        # Folds may differ in size, so none is cut unless all together are too many.
        whole, generator = sum(len(test) for _, test in plan.splits) <= most, plan.generator
        most = most if whole else -(-most // len(plan.splits))
        self.plan = plan
        self.splits = [
            Split(train, generator.permutation(test)[:most])
            for train, test in plan.splits
            if len(test)
        ]
        self.positions = np.concatenate([test for _, test in self.splits])
        self.ends = np.cumsum([len(test) for _, test in self.splits])
        counts = [-(-len(test) // sharing) for _, test in self.splits]
        lines = plan.masks.series(sum(counts), usable, generator)
        self.asked = len(lines)
        lines.setdefault(1.0, np.ones((sum(counts), len(usable)), bool))
        self.fractions, self.samples = np.array([*lines]), list[Observed]()
        parts = np.split(np.array([*lines.values()]), np.cumsum(counts)[:-1], axis=1)
        for (_, test), own in zip(self.splits, parts, strict=True):
            masks = own.repeat(sharing, axis=1)[:, : len(test)].reshape(-1, len(usable))
            self.samples.append(rows.take(np.tile(test, len(lines))).keep(masks))
        self.masks = self.gather([samples.mask for samples in self.samples])

    def gather(self, parts: list[Any]) -> np.ndarray:
        """From an array for each split's `samples`, one array by line and held-out row."""
        count = len(self.fractions)
        return np.concatenate([np.reshape(part, (count, -1, *part.shape[1:])) for part in parts], 1)

    def table(
        self,
        evaluate: Callable[..., dict[str, float]],
        outputs: np.ndarray,
        nearest: np.ndarray,
        targets: np.ndarray,
    ) -> tuple[float, dict[str, np.ndarray]]:
        """The mean over the plan's lines of a head's first figure, and all its figures by line."""
        held = targets[self.positions], self.plan.groups[self.positions]
        found = [evaluate(*line, *held) for line in zip(outputs, nearest, strict=True)]
        table = {name: np.array([line[name] for line in found]) for name in found[0]}
        return float(next(iter(table.values()))[: self.asked].mean()), {
            "p": self.fractions,
            **table,
        }
