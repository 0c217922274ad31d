"""Find the periods of a column's cycles, such as a day and a week, in its periodogram."""

import numpy as np
from scipy import ndimage

from jisrc.imputation.series.timeline import TICKS_PER_STEP, Layout

# So many of the longest series are read, each for at most so many steps.
MOST_SERIES, MOST_STEPS, FEWEST_STEPS = 32, 2**14, 20
# The spectrum is sampled so many times more finely than the series' length resolves.
OVERSAMPLING = 8
# A peak is so many times above its surroundings. Noise passes now and then, which costs only time,
# because the likelihood then gives its cycle little weight.
PROMINENCE = 12.0


def periodogram(layout: Layout, values: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The power of the changes from step to step, summed over series, and the longest's length.

    Taking changes keeps a trend from leaking into all frequencies.
    """
    owners = layout.series[layout.points]
    counts = np.bincount(owners)
    changes = []
    for series in np.argsort(-counts, kind="stable")[:MOST_SERIES]:
        if counts[series] < FEWEST_STEPS:
            break
        points = layout.points[owners == series]
        steps = (layout.ticks[points] - layout.ticks[points[0]]) / TICKS_PER_STEP
        start = np.argmax(np.searchsorted(steps, steps + MOST_STEPS) - np.arange(len(steps)))
        grid = np.arange(steps[start], min(steps[-1] + 1, steps[start] + MOST_STEPS))
        if len(grid) >= FEWEST_STEPS:
            changes += [np.diff(np.interp(grid, steps, part)) for part in values[points].T[:8]]
    if not changes:
        return None
    length = max(map(len, changes))
    size = OVERSAMPLING * 2 ** int(np.ceil(np.log2(length)))
    power = np.zeros(size // 2 + 1)
    for change in changes:
        taper = np.hanning(len(change) + 2)[1:-1] ** 0.5
        power += np.abs(np.fft.rfft(taper * (change - change.mean()), size)) ** 2
    return power, length


def find_periods(layout: Layout, values: np.ndarray) -> np.ndarray:
    """Up to two periods in steps, the shorter first. `values` has a row for each position."""
    found = periodogram(layout, values)
    if found is None or not found[0].any():
        return np.zeros(0)
    power, length = found
    frequencies = np.linspace(0, 0.5, len(power))
    # The median filter of SciPy 1.15.0 corrupts memory on one axis, and not on two.
    coarse = ndimage.median_filter(power[None, ::OVERSAMPLING], (1, 31), mode="mirror")[0]
    floor = np.interp(frequencies, frequencies[::OVERSAMPLING], coarse) + 1e-9 * power.mean()
    heights = power / floor
    peaks = (ndimage.maximum_filter1d(power, 2 * OVERSAMPLING + 1) == power) & (
        (heights > PROMINENCE) & (frequencies > 2.5 / length)
    )
    candidates, strengths = frequencies[peaks], heights[peaks]

    periods: list[float] = []
    while len(candidates) and len(periods) < 2:
        frequency = candidates[np.argmax(strengths)]
        # The highest peak may be a harmonic of a lower one.
        for divisor in (6, 5, 4, 3, 2):
            if np.abs(candidates - frequency / divisor).min() < 0.5 / length:
                frequency /= divisor
                break
        # The harmonics together place the frequency more exactly than its own peak does.
        trials = frequency + np.linspace(-0.5, 0.5, 201) / length
        harmonics = np.arange(1, max(1, min(6, int(0.5 / frequency))) + 1)
        support = np.interp(np.outer(trials, harmonics), frequencies, heights).sum(axis=1)
        frequency = trials[np.argmax(support)]
        periods.append(1 / frequency)
        nearest = np.maximum(np.rint(candidates / frequency), 1) * frequency
        other = np.abs(candidates - nearest) > 2.5 / length + 0.01 * frequency
        candidates, strengths = candidates[other], strengths[other]
    return np.sort(periods)
