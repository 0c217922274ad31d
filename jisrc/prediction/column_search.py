"""Fit a model in the column kernel, for classes or for a number.

One kernel has a weight for each kind of feature, and cannot overfit. Three more have free weights,
and each learns them without some of the folds. It alone then predicts those folds, so the
calibration and the validation rest on rows that had no part in the free weights.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jisrc.core.batching import map_on_host
from jisrc.core.compilation import small_lapack
from jisrc.core.descent import History
from jisrc.core.observed import Observed
from jisrc.features.preprocessing import Preprocessor
from jisrc.features.scaling import Scaling, unit_ranges, varies
from jisrc.features.warping import Warp
from jisrc.kernels.columns.components import Components, fit_components
from jisrc.kernels.columns.evidence import Examples, Job, learn_kernels
from jisrc.kernels.columns.features import Embedding
from jisrc.kernels.columns.kernel import ColumnKernel, Expansion
from jisrc.kernels.columns.ramps import Ramps, fit_ramps
from jisrc.kernels.columns.ridge import Basis
from jisrc.kernels.strata import Strata
from jisrc.prediction.class_head import ClassHead
from jisrc.prediction.classify import nearest_on_host
from jisrc.prediction.column_model import ColumnPredictor, RidgeFit, opinions_of
from jisrc.prediction.number_head import NumberHead
from jisrc.prediction.search import TunedPredictor
from jisrc.validation.calibration import (
    Opinions,
    Standard,
    calibrate_classes,
    calibrate_numbers,
    fit_blend,
)
from jisrc.validation.folds import MOST_TRAINING_ROWS, Plan
from jisrc.validation.lines import Lines
from jisrc.validation.splits import Split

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


class Labels(NamedTuple):
    """The classes' indicators, and the centre and spread of their standard scores."""

    indicators: np.ndarray
    centre: np.ndarray
    spread: float

    def undo(self, coefficients: np.ndarray) -> np.ndarray:
        """Those of a fit to the indicators, from those for the scores. The constant is last."""
        return np.vstack(
            [self.spread * coefficients[:-1], self.spread * coefficients[-1] + self.centre]
        )


class Fitted(NamedTuple):
    """One kernel's fit to all rows, and those without each of its folds."""

    whole: RidgeFit
    folds: dict[int, Expansion]


@small_lapack()
def tune_column_predictor(
    table: Table, head: ClassHead | NumberHead, plan: Plan, n_steps: int
) -> TunedPredictor:
    """Learn the kernels, fit their ridge codes, and calibrate them on the held-out rows."""
    scaling, rows, scaled, embedding = _embed(table, plan)
    lines = Lines(rows, scaling.usable, plan)
    if isinstance(head, ClassHead) and not any(
        np.isin(head.targets[test], head.targets[train]).any() for train, test in lines.splits
    ):
        raise ValueError("no class is in two of the folds, so no label can be validated")
    targets, weights = _as_columns(head), table.weights / table.weights.mean()
    centre = np.average(targets, axis=0, weights=weights)
    spread = np.sqrt(np.average((targets - centre) ** 2, axis=0, weights=weights).mean()) or 1.0
    scores = (targets - centre) / spread
    examples = Examples(
        embedding.embed(rows), scores.astype(np.float32), weights.astype(np.float32)
    )
    left_out = [~np.isin(np.arange(len(targets)), train) for train, _ in lines.splits]
    labels = Labels(targets, centre, spread) if isinstance(head, ClassHead) else None
    fits, histories = _learn(examples, embedding, labels, left_out, plan, n_steps)

    embeddings: Sequence[Embedding] = [embedding] * len(left_out)
    if isinstance(embedding, Ramps):
        embeddings = embedding.for_folds(rows, examples.features, left_out)
    standard = None if labels else _standard(examples, embedding, centre[0], spread, rows)
    parts = []
    for fold, (samples, own) in enumerate(zip(lines.samples, embeddings, strict=True)):
        free, tied = (fits[at].folds[fold].on_device() for at in (fold % N_FREE, N_FREE))
        found = opinions_of([free], tied, own.embed(samples), targets.shape[1])
        if standard:
            found = found._replace(
                doubt=embedding.variance(np.asarray(samples.mask), standard.slopes)
            )
        parts.append(found)
    by_line = Opinions(*(lines.gather(list(part)) for part in zip(*parts, strict=True)))
    calibration, head, outputs = _calibrate(
        by_line, lines, head, targets if labels else scores, weights, standard
    )
    nearest = head.targets[_nearest(scaled, lines)]
    score, validation = lines.table(head.evaluate, outputs, nearest, head.targets)
    plan.progress(1, 1)
    known = np.asarray(rows.mask), np.asarray(examples.weights), table.columns, embedding
    members = tuple(fit.whole for fit in fits)
    model = ColumnPredictor(
        Preprocessor(Warp(), scaling), scaled, *known, members, calibration, head
    )
    return TunedPredictor(
        model, histories, score, validation, (outputs[-1], head.targets[lines.positions])
    )


def _embed(table: Table, plan: Plan) -> tuple[Scaling, Observed, np.ndarray, Ramps | Components]:
    """The scaling to unit ranges, the scaled rows with holes and with means, and an embedding."""
    if not table.rows.mask.any():
        raise ValueError("X has no observed entry to learn from")
    if not varies(table.rows):
        raise ValueError("X has no feature with two different values to learn from")
    scaling = unit_ranges(filled := np.asarray(table.rows.fill(table.rows.column_means())))
    rows, scaled = scaling.apply(table.rows), scaling.apply_to_rows(filled)
    if not table.is_dense:
        return scaling, rows, scaled, fit_ramps(rows, table.columns, plan.generator)
    spreads = 1 / scaling.spans if table.one_unit else scaled.std(axis=0) + ~scaling.usable
    # A constant entry is no hole to be filled.
    return scaling, rows, scaled, fit_components(Observed(rows.values, table.rows.mask), spreads)


def _learn(
    examples: Examples,
    embedding: Embedding,
    labels: Labels | None,
    left_out: list[np.ndarray],
    plan: Plan,
    n_steps: int,
) -> tuple[list[Fitted], list[History]]:
    """Each kernel's fits and history. The free kernels take the folds in turn."""
    count, generator = len(examples.weights), plan.generator
    groups = plan.groups if _share_targets(plan.groups, np.asarray(examples.targets)) else None
    folds = [np.arange(at, len(left_out), N_FREE) for at in range(N_FREE)]
    jobs = [Job(_unseen(left_out, own, count), FREE, groups) for own in folds]
    jobs.append(Job(np.arange(count), TIED, groups))
    kernels, histories = learn_kernels(
        examples,
        embedding.hierarchy,
        jobs,
        n_steps,
        generator,
        lambda done, _: plan.progress(done, 2 * n_steps),
    )
    sizes = [N_LANDMARKS if count <= LONG else N_LANDMARKS_IF_LONG] * N_FREE + [N_TIED_LANDMARKS]
    landmarks = [np.sort(generator.permutation(count)[:size]) for size in sizes]

    def fit(at: int) -> Fitted:
        own = range(len(left_out)) if at == N_FREE else folds[at].tolist()
        without = {fold: left_out[fold] for fold in own}
        return _fit(kernels[at], examples, landmarks[at], without, labels, logistic=at == N_FREE)

    return map_on_host(fit, range(len(jobs))), histories


def _standard(
    examples: Examples, embedding: Embedding, centre: float, spread: float, rows: Observed
) -> Standard:
    """With a ridge fit to some of the rows, which only has to tell which holes matter."""
    some = examples.take(slice(None, None, -(-len(examples.weights) // MOST_TRAINING_ROWS)))
    means = np.asarray(some.features.means, float)
    weighted = means.T * some.weights
    ridge = (1 + 0.01 * len(means)) * np.eye(len(weighted))
    slopes = np.linalg.solve(weighted @ means + ridge, weighted @ some.targets[:, 0])
    most = embedding.variance(np.zeros((1, rows.mask.shape[1]), bool), slopes)[0]
    return Standard(float(centre), float(spread), slopes, float(most))


def _nearest(scaled: np.ndarray, lines: Lines) -> np.ndarray:
    """By line and held-out row, the position of the nearest of some of its training rows."""

    def search(split: Split, samples: Observed) -> np.ndarray:
        some = split.train[:: -(-len(split.train) // MOST_TRAINING_ROWS)]
        rough = Observed(samples.values.astype(np.float32), samples.mask)
        return some[np.asarray(nearest_on_host(scaled[some].astype(np.float32), rough))]

    return lines.gather(map_on_host(search, lines.splits, lines.samples))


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
    labels: Labels | None,
    logistic: bool,
) -> Fitted:
    """The ridge fits. For `labels` they are probabilities, with `logistic` fits beside them."""
    basis = Basis(kernel, examples.features.take(landmarks), landmarks)
    systems = basis.systems(examples, [*folds.values()])
    solutions = [labels.undo(system.solve()) if labels else system.solve() for system in systems]
    if labels and logistic:
        # The kernel is for standard scores of the labels. A log odds moves faster than a
        # probability by one over p (1 − p), which is about the labels' noise.
        slope = np.clip(labels.spread**2 * float(kernel.noise), 0.04, 0.25)
        scale = 0.6 * labels.spread / slope
        odds = basis.logistic(examples, labels.indicators, [*folds.values()], systems[0], scale)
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
    standard: Standard | None,
) -> tuple:
    """The calibration, the head with its held-out errors, and the outputs by line and row."""
    count, held = len(lines.fractions), lines.positions
    opinions = Opinions(*(part.reshape(count * len(held), *part.shape[2:]) for part in by_line))
    others = OTHER_LINES / max(count - 1, 1) if lines.plan.masks.examples is None else 2.0
    counts = np.outer([*[others] * (count - 1), 1], weights[held])
    informed = lines.masks.any(axis=2).ravel()
    counts = counts.ravel() * informed * counts[-1].sum() / counts.sum() + 1e-12
    blend = fit_blend(opinions, np.tile(targets[held], (count, 1)), counts)
    if standard is None or isinstance(head, ClassHead):
        classes = calibrate_classes(opinions, np.tile(head.targets[held], count), counts, blend)
        return (
            classes,
            head,
            np.stack(np.split(head.outputs(classes.scores(opinions), informed), count)),
        )
    numbers = calibrate_numbers(opinions, np.tile(targets[held, 0], count), counts, blend, standard)
    outputs = np.stack(np.split(head.outputs(numbers.scores(opinions), informed), count))
    errors = (head.targets[held] - outputs[-1, :, 0]) / outputs[-1, :, 1].clip(min=1e-300)
    # So many evenly spaced quantiles as the weights are worth stand for the weighted errors.
    worth = round(weights[held].sum() ** 2 / np.sum(weights[held] ** 2))
    errors = np.quantile(
        errors, (np.arange(worth) + 0.5) / worth, weights=weights[held], method="inverted_cdf"
    )
    return numbers, dataclasses.replace(head, errors=errors), outputs
