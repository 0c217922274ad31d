"""The first stage of every fit: winsorise the user's rows, warp them and fill their holes."""

import functools
from typing import NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.preprocessing import winsorise_and_fit_warp
from jisrc.features.scaling import Scaling, common_scale, unit_ranges, varies
from jisrc.features.warping import Warp
from jisrc.imputation.filling import REPAIRS, by_gaussian
from jisrc.validation.masks import Masks


class TrainingRows(NamedTuple):
    """What a search and a model are made from."""

    given: Observed  # winsorised, in the user's units
    warp: Warp
    warped: Observed
    filled: np.ndarray  # `warped` with its holes filled
    scale: bool  # whether each feature is scaled by its own range, or all by one factor
    fills_in_logs: bool  # whether holes are filled better with the warp than without
    n_iter: int  # one pass to read the rows, and the iterations that filled them

    @property
    def scaling(self) -> Scaling:
        known = np.any(self.given.mask, axis=0)
        return unit_ranges(self.filled) if self.scale else common_scale(self.filled, known)


def prepare_rows(
    rows: Observed,
    columns: np.ndarray | None = None,
    *,
    scale: bool = True,
    repair: str = "gaussian",
    for_filling: bool = False,
) -> TrainingRows:
    """Rows that are not to be scaled are neither winsorised nor warped.

    `columns` has the column that each feature comes from, if some share one. A model that is
    only `for_filling` takes no logs unless they help with that.
    """
    if not rows.mask.any():
        raise ValueError("X has no observed entry to learn from")
    if scale and not varies(rows):
        raise ValueError("X has no feature with two different values to learn from")
    given, warp = winsorise_and_fit_warp(rows) if scale else (rows, Warp())
    error = functools.partial(filling_error, given, Masks(np.array([0.85]), None, columns))
    in_logs = bool(warp.columns) and error(warp) < error(Warp())
    warp = Warp() if for_filling and not in_logs else warp
    filled, n_iter, _ = REPAIRS[repair](warped := warp.apply(given))
    return TrainingRows(given, warp, warped, filled, scale, in_logs, 1 + n_iter)


def filling_error(rows: Observed, masks: Masks, warp: Warp) -> float:
    """The absolute error, in standard deviations, when a sample of entries is filled under `warp`.

    Logs suit features that multiply, but break the tie between features and their sum.
    """
    generator = np.random.default_rng(0)
    rows = rows.take(generator.permutation(len(rows.mask))[: max(64, 2**16 // rows.mask.shape[1])])
    holed = warp.apply(
        rows.keep(masks.draw(len(rows.mask), np.asarray(rows.mask.any(axis=0)), generator))
    )
    filled = warp.undo(warp.bound(by_gaussian(holed).rows, holed.values))
    spreads = rows.centred().column_sizes()
    return np.sum(np.abs(rows.restrict(filled - rows.values)) / (spreads + (spreads == 0)))
