"""Tell images and spectra, whose columns share a unit, from tables, whose columns do not.

A classifier need only know whether the columns share a unit. Robust PCA also takes images to be
free of noise, so it asks for more: that neighbouring columns are alike, despite gross errors.
The thresholds are rules of thumb.
"""

import numpy as np

from jisrc.core.observed import Observed

# Rows with fewer features than an 8×8 image are taken for a table.
FEWEST_PIXELS = 64
# Smoothness is judged only in rows with so many features.
FEWEST_FOR_SMOOTHNESS = 512


def in_one_unit(rows: Observed) -> bool:
    """Whether the features look like one quantity measured many times, as in images and spectra.

    They do if there are many, and their largest values are alike in three ways: several features
    come near the largest of all, few are fainter than one grey level in 8 bits, and most are within
    a factor of two of the next one.
    """
    sizes = np.abs(rows.values).max(axis=0)
    if len(sizes) < FEWEST_PIXELS or not sizes.any():
        return False
    octaves = np.log2(sizes[sizes > 0]) - np.log2(sizes.max())
    return bool(
        np.sum(octaves >= -1) >= 8
        and np.quantile(octaves, 0.05) >= -8
        and np.median(np.abs(np.diff(octaves))) <= 1
    )


def looks_like_images(rows: Observed) -> bool:
    """Whether the rows are long, mostly observed, non-negative, on one scale, and smooth."""
    if rows.mask.shape[1] < FEWEST_FOR_SMOOTHNESS or rows.mask.mean() < 0.5:
        return False
    some = rows.take(slice(None, None, -(-len(rows.mask) // 32)))
    sizes = np.quantile(some.values, 0.75, axis=0)
    if np.mean(some.values < 0) > 0.01 or sizes.max() > 10 * np.quantile(sizes, 0.9):
        return False

    def change(lag: int) -> float:
        steps = np.abs(some.values[:, lag:] - some.values[:, :-lag])
        both = some.mask[:, lag:] & some.mask[:, :-lag]
        return steps[both].clip(max=sizes.max()).mean() if both.any() else np.inf

    # In a colour image, the next pixel is three places on.
    distant = np.mean([change(len(sizes) // part + part) for part in (3, 5, 7)])
    return bool(min(change(1), change(3)) < 0.6 * distant)
