"""Fit a model in the column kernel, for classes or for a number.

One kernel has a weight for each kind of feature, and cannot overfit. Three more have free weights,
and each learns them without some of the folds. It alone then predicts those folds, so the
calibration and the validation rest on rows that had no part in the free weights.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jisrc.core.batching import map_on_host
from jisrc.core.compilation import small_lapack
from jisrc.core.observed import Observed
from jisrc.features.preprocessing import Preprocessor
from jisrc.features.scaling import unit_ranges, varies
from jisrc.features.warping import Warp
from jisrc.kernels.columns.components import Components, fit_components
from jisrc.kernels.columns.evidence import Examples, Job, learn_kernels
from jisrc.kernels.columns.features import Embedding
from jisrc.kernels.columns.kernel import ColumnKernel, Expansion
from jisrc.kernels.columns.ramps import Ramps, fit_ramps
from jisrc.kernels.columns.ridge import Basis
from jisrc.kernels.strata import Strata
from jisrc.prediction.calibration import Opinions, calibrate_classes, calibrate_numbers, fit_blend
from jisrc.prediction.class_head import ClassHead
from jisrc.prediction.classify import nearest_on_host
from jisrc.prediction.column_model import ColumnPredictor, RidgeFit, opinions_of
from jisrc.prediction.number_head import NumberHead
from jisrc.prediction.search import TunedPredictor
from jisrc.validation.folds import MOST_TRAINING_ROWS, Plan
from jisrc.validation.lines import Lines

# The constants of this module are rules of thumb.
N_FREE, FREE, TIED = 3, 0.5, 0.01
# A free kernel has so many landmarks, or the second number in a table of more than the third.
N_LANDMARKS, N_LANDMARKS_IF_LONG, LONG = 1024, 1536, 8000
N_TIED_LANDMARKS = 768
SHORT = 600
# A table with more features than this is taken as dense rows.
MOST_FEATURES = 1024
# In the calibration, the lines with more holes count so much together beside the table's own.
OTHER_LINES = 0.12
# A group shares its target if under this fraction of the variance lies within groups.
SHARED_TARGETS = 0.2


def n_folds(asked: int, n_rows: int) -> int:
    """A short table's fits are cheap, and would miss a whole fold much more than a long table's."""
    return asked * (N_FREE if n_rows <= SHORT else 1)


class Table(NamedTuple):
    """The training rows of a column model."""

    rows: Observed  # in the user's units
    columns: np.ndarray  # the table's column that each entry comes from
    weights: np.ndarray
    one_unit: bool  # whether the rows are images or spectra

    @property
    def is_dense(self) -> bool:
        """Whether the columns are too many or too alike for a weight each."""
        return self.one_unit or len(self.columns) > MOST_FEATURES


class Fitted(NamedTuple):
    """One kernel's fit to all rows, and those without each of its folds."""

    whole: RidgeFit
    folds: dict[int, Expansion]


@small_lapack()
def tune_column_predictor(
    table: Table, head: ClassHead | NumberHead, plan: Plan, n_steps: int
) -> TunedPredictor:
    """Learn the kernels, fit their ridge codes, and calibrate them on the held-out rows."""
    if not table.rows.mask.any():
        raise ValueError("X has no observed entry to learn from")
    if not varies(table.rows):
        raise ValueError("X has no feature with two different values to learn from")
    scaling = unit_ranges(filled := np.asarray(table.rows.fill(table.rows.column_means())))
    rows, scaled = scaling.apply(table.rows), scaling.apply_to_rows(filled)
    embedding: Ramps | Components
    if table.is_dense:
        spreads = 1 / scaling.spans if table.one_unit else scaled.std(axis=0) + ~scaling.usable
        embedding = fit_components(Observed(rows.values, table.rows.mask), spreads)
        rows = Observed(rows.values, table.rows.mask)
    else:
        embedding = fit_ramps(rows, table.columns, plan.generator)
    lines = Lines(rows, scaling.usable, plan)
    targets, weights = _as_columns(head), table.weights / table.weights.mean()
    centre = np.average(targets, axis=0, weights=weights)
    spread = np.sqrt(np.average((targets - centre) ** 2, axis=0, weights=weights).mean()) or 1.0
    standard = ((targets - centre) / spread).astype(np.float32)
    examples = Examples(embedding.embed(rows), standard, weights.astype(np.float32))

    left_out = [~np.isin(np.arange(len(targets)), train) for train, _ in lines.splits]
    if isinstance(head, ClassHead) and not any(
        np.isin(head.targets[test], head.targets[train]).any() for train, test in lines.splits
    ):
        raise ValueError("no class is in two of the folds, so no label can be validated")
    groups = plan.groups if _share_targets(plan.groups, standard) else None
    owners = np.arange(len(left_out)) % N_FREE
    jobs = [
        Job(_unseen(left_out, np.flatnonzero(owners == at), len(targets)), FREE, groups)
        for at in range(N_FREE)
    ]
    jobs.append(Job(np.arange(len(targets)), TIED, groups))
    total = n_steps + 2 * len(jobs) + 2
    kernels, histories = learn_kernels(
        examples,
        embedding.hierarchy,
        jobs,
        n_steps,
        plan.generator,
        lambda done, _: plan.progress(done, total),
    )

    def in_own_units(coefficients: np.ndarray) -> np.ndarray:
        coefficients = spread * coefficients
        coefficients[-1] += centre
        return coefficients

    def fit(at: int, landmarks: np.ndarray) -> Fitted:
        folds = {fold: own for fold, own in enumerate(left_out) if at in (owners[fold], N_FREE)}
        labels = targets if at == N_FREE and isinstance(head, ClassHead) else None
        return _fit(kernels[at], examples, np.sort(landmarks), folds, in_own_units, labels)

    counts = [N_LANDMARKS if len(targets) <= LONG else N_LANDMARKS_IF_LONG] * N_FREE
    landmarks = [
        plan.generator.permutation(len(targets))[:count] for count in (*counts, N_TIED_LANDMARKS)
    ]
    fits = map_on_host(fit, range(len(jobs)), landmarks)
    plan.progress(total - 2, total)

    embeddings: Sequence[Embedding] = [embedding] * len(left_out)
    if isinstance(embedding, Ramps):
        embeddings = embedding.for_folds(rows, examples.features, left_out)
    parts = [
        opinions_of(
            [fits[owners[fold]].folds[fold].on_device()],
            fits[-1].folds[fold].on_device(),
            embeddings[fold].embed(samples),
            targets.shape[1],
        )
        for fold, samples in enumerate(lines.samples)
    ]
    by_line = Opinions(*(lines.gather(list(part)) for part in zip(*parts, strict=True)))
    calibration, head, outputs = _calibrate(by_line, lines, head, targets, weights)
    nearest = [
        head.targets[some][
            np.asarray(
                nearest_on_host(
                    scaled[some].astype(np.float32),
                    Observed(samples.values.astype(np.float32), samples.mask),
                )
            )
        ]
        for (train, _), samples in zip(lines.splits, lines.samples, strict=True)
        for some in [train[:: -(-len(train) // MOST_TRAINING_ROWS)]]
    ]
    score, validation = lines.table(head.evaluate, outputs, lines.gather(nearest), head.targets)
    plan.progress(total, total)
    known = np.asarray(rows.mask), np.asarray(examples.weights), table.columns, embedding
    members = tuple(fit.whole for fit in fits)
    model = ColumnPredictor(
        Preprocessor(Warp(), scaling), scaled, *known, members, calibration, head
    )
    return TunedPredictor(
        model, histories, score, validation, (outputs[-1], head.targets[lines.positions])
    )


def _as_columns(head: ClassHead | NumberHead) -> np.ndarray:
    """The number, or an indicator for each class. One is enough for two classes."""
    if isinstance(head, NumberHead):
        return head.targets[:, None]
    count = len(head.strata.sizes)
    return np.eye(count)[head.targets][:, int(count == 2) :]


def _share_targets(groups: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the rows of a group have nearly one target, as repeated measurements of a subject do.

    A kernel would then gain most by recognising the subject, which tells nothing about a new one.
    """
    strata = Strata.of(np.unique(groups, return_inverse=True)[1])
    within = np.sum(np.mean((targets - strata.means(targets)[strata.of_row]) ** 2, axis=1))
    return bool(within < SHARED_TARGETS * (len(groups) - len(strata.sizes)))


def _unseen(left_out: list[np.ndarray], folds: np.ndarray, count: int) -> np.ndarray:
    """The rows that all these folds train on, or those of the first if a splitter leaves few."""
    for own in folds, folds[:1]:
        rows = np.flatnonzero(
            ~np.any([np.zeros(count, bool), *(left_out[fold] for fold in own)], axis=0)
        )
        if 3 * len(rows) >= count:
            break
    return rows


def _fit(
    kernel: ColumnKernel,
    examples: Examples,
    landmarks: np.ndarray,
    folds: dict[int, np.ndarray],
    in_own_units: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray | None,
) -> Fitted:
    """The ridge fits, and beside them logistic ones if there are `labels`."""
    basis = Basis(kernel, examples.features.take(landmarks), landmarks)
    systems = basis.systems(examples, [*folds.values()])
    solutions = [in_own_units(system.solve()) for system in systems]
    if labels is not None:
        # The kernel is for standard scores of the labels. A log odds moves faster than a
        # probability by one over p (1 − p), which is about the labels' noise.
        variance = labels.var(axis=0).mean()
        slope = np.clip(variance * float(kernel.noise), 0.04, 0.25)
        odds = basis.logistic(
            examples, labels, [*folds.values()], systems[0], (0.35 * variance) ** 0.5 / slope
        )
        solutions = list(map(np.hstack, zip(solutions, odds, strict=True)))
    whole, *others = map(basis.expansion, solutions)
    fit = RidgeFit(kernel, landmarks, *map(np.asarray, whole[2:]))
    return Fitted(fit, dict(zip(folds, others, strict=True)))


def _calibrate(
    by_line: Opinions,
    lines: Lines,
    head: ClassHead | NumberHead,
    targets: np.ndarray,
    weights: np.ndarray,
) -> tuple:
    """The calibration, the head with its held-out errors, and the outputs by line and row."""
    count, held = len(lines.fractions), lines.positions
    opinions = Opinions(*(part.reshape(count * len(held), *part.shape[2:]) for part in by_line))
    others = OTHER_LINES / max(count - 1, 1) if lines.plan.masks.examples is None else 2.0
    counts = np.outer([*[others] * (count - 1), 1], weights[held])
    informed = lines.masks.any(axis=2).ravel()
    counts = counts.ravel() * informed * counts[-1].sum() / counts.sum() + 1e-12
    blend = fit_blend(opinions, np.tile(targets[held], (count, 1)), counts)
    own = np.tile(head.targets[held], count)
    if isinstance(head, ClassHead):
        classes = calibrate_classes(opinions, own, counts, blend)
        return (
            classes,
            head,
            np.stack(np.split(head.outputs(classes.scores(opinions), informed), count)),
        )
    numbers = calibrate_numbers(opinions, own, counts, blend)
    outputs = np.stack(np.split(head.outputs(numbers.scores(opinions), informed), count))
    errors = (head.targets[held] - outputs[-1, :, 0]) / outputs[-1, :, 1].clip(min=1e-300)
    return numbers, dataclasses.replace(head, errors=np.sort(errors)), outputs
