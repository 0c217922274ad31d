"""Condition each gap on the observed cells around it, and on those whole periods away.

Every solve has a bounded size, so time and memory are linear in the number of holes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jisrc.imputation.series.kernel import Kernel, add_nugget, fit_kernel
from jisrc.imputation.series.timeline import TICKS_PER_STEP, Gaps, Layout, ranges

# A gap sees so many points on each side, or twice as many if it is longer than `SHORT_GAP`.
NEAR, SHORT_GAP = 16, 4
# Beyond those points it sees so many cycles of the first and of the second period.
CYCLES = 3, 2
# Long gaps are solved in pieces of so many cells. Draws use longer ones, for smoother paths.
PIECE, DRAWN_PIECE = 16, 48
# The covariances of one batch of solves have about so many entries, as do those of a kernel's fit.
BATCH_ENTRIES, FIT_ENTRIES = 2**19, 2**18


class Posterior(NamedTuple):
    """A batch of pieces. Those that are shorter than the batch's width repeat their last cell."""

    cells: np.ndarray  # (n_pieces, width), as indices into the gaps' cells.
    used: np.ndarray  # (n_pieces, width), false for the repeats.
    neighbours: np.ndarray  # (n_pieces, size), as positions.
    weights: np.ndarray  # (n_pieces, width, size), which give the means from the neighbours.
    covariances: np.ndarray  # (n_pieces, width, width).


def choose_neighbours(
    times: np.ndarray, targets: np.ndarray, bounds: np.ndarray, periods: np.ndarray, near: int
) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `times` for each row of the ticks `targets`, and a mask of those in use.

    `bounds` holds low, left, right and high, as in `Gaps`. The entries in use come first.
    """
    low, left, right, high = bounds[:, :, None]
    parts = [left - 1 - np.arange(near), right + np.arange(near)]

    def time_at(index: np.ndarray) -> np.ndarray:
        return times[np.clip(index, low, high - 1).clip(0, len(times) - 1)]

    # The points that flank a gap are looked up too, since they show how this cycle differs.
    anchors = np.hstack([time_at(left - 1), targets, time_at(right)])
    for period, cycles in zip(periods * TICKS_PER_STEP, CYCLES, strict=False):
        for sign, edge in (-1, time_at(left - near)), (1, time_at(right + near - 1)):
            passed = np.maximum(sign * (edge - anchors), 0) // period
            for cycle in range(1, cycles + 1):
                wanted = anchors + sign * (passed + cycle) * period - TICKS_PER_STEP / 2
                parts.append(np.searchsorted(times, wanted.astype(np.int64)))
    chosen = np.hstack(parts)
    spare = len(times)
    chosen[(chosen < low) | (chosen >= high) | ((chosen >= left) & (chosen < right))] = spare
    chosen.sort(axis=1)
    chosen[:, 1:][chosen[:, 1:] == chosen[:, :-1]] = spare
    chosen.sort(axis=1)
    used = chosen < spare
    return np.where(used, chosen, chosen[:, :1].clip(max=spare - 1)), used


def learn_kernel(layout: Layout, values: np.ndarray, periods: np.ndarray) -> Kernel:
    """Fit a kernel to blocks that are spread over the column and shaped like a gap's neighbours."""
    times = layout.ticks[layout.points]
    low, high = layout.extent(layout.series[layout.points])
    rank, near = np.arange(len(times)) - low, 2 * NEAR
    middles = np.flatnonzero(rank % (2 * near) == np.minimum(near, (high - low) // 2))
    middles = middles[:: -(-len(middles) // 4096)]
    bounds = np.stack([low[middles], middles, middles, high[middles]])
    run = np.clip(middles[:, None] + np.arange(-3, 3), bounds[0, :, None], bounds[3, :, None] - 1)
    chosen, used = choose_neighbours(times, times[run], bounds, periods, near)
    size = used.sum(axis=1).max()
    kept = np.linspace(0, len(middles) - 1, min(len(middles), FIT_ENTRIES // size**2)).astype(int)
    chosen, used = chosen[kept, :size], used[kept, :size]
    return fit_kernel(times[chosen], values[layout.points[chosen]], used, periods)


def posteriors(kernel: Kernel, layout: Layout, gaps: Gaps, piece: int) -> Iterator[Posterior]:
    """Solve all gaps in pieces, each of which starts on the last cell of the one before it."""
    if not len(gaps.cells):
        return
    counts = np.maximum(1, -(-(gaps.lengths - 1) // (piece - 1)))
    owners = np.repeat(np.arange(len(counts)), counts)
    offsets = ranges(np.zeros_like(counts), counts) * (piece - 1)
    starts, lengths = gaps.starts[owners] + offsets, (gaps.lengths[owners] - offsets).clip(1, piece)
    bounds = np.stack([gaps.low, gaps.left, gaps.right, gaps.high])[:, owners]
    # A column with no observed cell gets a stand-in, which no gap's bounds include.
    points = layout.points if len(layout.points) else np.zeros(1, int)
    times, classes = layout.ticks[points], np.ceil(np.log2(gaps.lengths[owners].clip(max=piece)))
    for size_class in np.unique(classes):
        alike = np.flatnonzero(classes == size_class)
        reach = NEAR if 2**size_class <= SHORT_GAP else 2 * NEAR
        for part in np.array_split(alike, -(-lengths[alike].sum() // 2**14)):
            steps = np.arange(lengths[part].max())
            real = steps < lengths[part, None]
            cells = starts[part, None] + np.minimum(steps, lengths[part, None] - 1)
            targets = layout.ticks[gaps.cells[cells]]
            chosen, used = choose_neighbours(times, targets, bounds[:, part], kernel.periods, reach)
            sizes = np.maximum(used.sum(axis=1), 1)
            waiting = np.argsort(-sizes, kind="stable")
            while len(waiting):
                size = sizes[waiting[0]]
                count = max(1, BATCH_ENTRIES // (size + len(steps)) ** 2)
                batch, waiting = waiting[:count], waiting[count:]
                near, seen = chosen[batch, :size], used[batch, :size]
                ticks = np.hstack([np.where(seen, times[near], targets[batch, :1]), targets[batch]])
                solved = condition(kernel, ticks, np.hstack([seen, real[batch]]), size)
                yield Posterior(cells[batch], real[batch], points[near], *solved)


def condition(
    kernel: Kernel, ticks: np.ndarray, used: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The kriging weights and covariances of the later entries, given the first `size` of them."""
    joint = add_nugget(kernel.between(ticks, ticks), used, kernel.weights[0])
    cross = joint[:, :size, size:]
    weights = np.linalg.solve(joint[:, :size, :size], cross).mT
    return weights, joint[:, size:, size:] - weights @ cross


def krige(
    kernel: Kernel, layout: Layout, gaps: Gaps, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior means of the centred columns `values` in the gaps' cells, and the variances."""
    means, variances = np.zeros((len(gaps.cells), values.shape[1])), np.zeros(len(gaps.cells))
    for cells, used, neighbours, weights, covariances in posteriors(kernel, layout, gaps, PIECE):
        means[cells[used]] = (weights @ values[neighbours])[used]
        variances[cells[used]] = np.diagonal(covariances, axis1=1, axis2=2)[used]
    return means, np.maximum(variances, kernel.weights[0])


def draw_shocks(
    kernel: Kernel, layout: Layout, gaps: Gaps, n_draws: int, generator: np.random.Generator
) -> np.ndarray:
    """Standard normal draws, (n_cells, n_draws), with the posterior correlation within each gap."""
    shocks = np.zeros((len(gaps.cells), n_draws))
    shocks[gaps.starts] = generator.standard_normal((len(gaps.lengths), n_draws))
    # Each later cell is a multiple of its piece's first cell, plus what is independent of that.
    firsts, loadings = np.full(len(shocks), -1), np.zeros(len(shocks))
    for cells, used, _, _, covariances in posteriors(kernel, layout, gaps, DRAWN_PIECE):
        roots = np.linalg.cholesky(covariances + 1e-3 * kernel.weights[0] * np.eye(used.shape[1]))
        roots = (roots / np.linalg.norm(roots, axis=2, keepdims=True))[:, 1:]
        later, used = cells[:, 1:], used[:, 1:]
        noise = generator.standard_normal((*later.shape, n_draws))
        shocks[later[used]] = (roots[:, :, 1:] @ noise)[used]
        firsts[later[used]] = np.broadcast_to(cells[:, :1], later.shape)[used]
        loadings[later[used]] = roots[:, :, 0][used]
    depths = (ranges(np.zeros_like(gaps.lengths), gaps.lengths) - 1) // (DRAWN_PIECE - 1)
    order = np.argsort(depths, kind="stable")
    for cells in np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)[1:]:
        shocks[cells] += loadings[cells, None] * shocks[firsts[cells]]
    return shocks


def interpolate(layout: Layout, gaps: Gaps, values: np.ndarray) -> np.ndarray:
    """Linear interpolation across each gap: level beyond a series' ends, and 0 with no points."""
    low, left, right, high = (np.repeat(part, gaps.lengths) for part in gaps[2:])
    lines = np.zeros((len(gaps.cells), values.shape[1]))
    some = (left > low) | (right < high)
    first = layout.points[np.where(left > low, left - 1, right)[some]]
    last = layout.points[np.where(right < high, right, left - 1)[some]]
    width = layout.ticks[last] - layout.ticks[first]
    along = (layout.ticks[gaps.cells[some]] - layout.ticks[first]) / np.maximum(width, 1)
    along = np.where(width > 0, along, 0.5)[:, None]
    lines[some] = values[first] + along * (values[last] - values[first])
    return lines


def volatility(layout: Layout, gaps: Gaps, values: np.ndarray, reach: int = 6) -> np.ndarray:
    """The mean square change between the points beside each cell's gap, or NaN if there is none."""
    changes = np.mean(np.diff(values[layout.points], axis=0) ** 2, axis=1)
    # Entry i is the sum of the changes up to point i, and the last serves bounds past the end.
    totals = np.cumsum(np.concatenate([[0], changes, [0]]))
    sums, counts = np.zeros(len(gaps.lengths)), np.zeros(len(gaps.lengths))
    before = np.maximum(gaps.left - 1 - reach, gaps.low), gaps.left - 1
    after = gaps.right, np.minimum(gaps.right + reach, gaps.high - 1)
    for first, last in before, after:
        last = np.maximum(first, last)
        sums += totals[last] - totals[first]
        counts += last - first
    return np.repeat(sums / np.where(counts > 0, counts, np.nan), gaps.lengths)
