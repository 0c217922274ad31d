"""What all estimators share: reading rows, working through them in blocks, and warning."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from jisrc.core.arrays import Array, not_numbers
from jisrc.core.containers import column_names, unpack
from jisrc.core.observed import Observed, observe
from jisrc.core.streaming import BLOCK_NUMBERS, stream
from jisrc.estimators.constraints import check_parameters
from jisrc.imputation.model import Imputer
from jisrc.imputation.training import TrainingRows, prepare_rows
from jisrc.kernels.coder import Limits
from jisrc.prediction.model import Predictor

# A pickled estimator has this key in its state, unless release 0.2.0 wrote it.
PICKLE_MARK = "_jisrc_pickle"


def like(X: Any, array: np.ndarray) -> Any:
    """`array` with the index and columns of `X`, if that is a DataFrame."""
    return pd.DataFrame(array, X.index, X.columns) if isinstance(X, pd.DataFrame) else array


def _with_nan(X: Any) -> Any:
    """`X` with NaN for its holes. A table keeps the names of its columns."""
    try:
        array, names = unpack(X), column_names(X)
    except ValueError as error:
        raise not_numbers("X", error) from error
    return array if names is None else pd.DataFrame(array, columns=names, copy=False)


def warn_of_winsorising(rows: Observed, winsorised: Observed) -> None:
    """Warn, at the line that called `fit`, if any value has been clipped."""
    if len(far := rows.values[rows.values != winsorised.values]):
        warnings.warn(
            f"{len(far)} training values are far from all others of their feature, such as "
            f"{far[0]:g}, and were winsorised. If one means missing, empty it.",
            UserWarning,
            stacklevel=4,
        )


class RowReader(BaseEstimator):
    """An estimator that reads rows from any container, with NaN for a missing entry."""

    # The types that are kept. Any other becomes the first.
    _types: ClassVar[tuple] = (np.float64, np.float32)
    _fewest_rows: ClassVar[int] = 1
    random_state: Any

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {PICKLE_MARK: 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An old estimator would lack attributes and take new defaults, so it is refused."""
        if not state.pop(PICKLE_MARK, None):
            raise ValueError("jisrc 0.2.0 wrote this pickle; open it with jisrc.estimators.migrate")
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any, *y: Any, fitting: bool = False, **options: Any) -> Any:
        """`X` as an array with NaN, and `y` with it if that is given."""
        if fitting:
            check_parameters(self)
            # A fit that fails must not leave the old model beside the new features.
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
        X = X if sparse.issparse(X) else _with_nan(X)
        options = {"dtype": self._types, "ensure_all_finite": "allow-nan"} | options
        options["ensure_min_samples"] = self._fewest_rows if fitting else 1
        with np.errstate(invalid="ignore"):
            return validate_data(self, X, *y, reset=fitting, **options)

    def _rows(self, X: Any, fitting: bool = False) -> Observed:
        return observe(self._read(X, fitting=fitting), name="X")

    def _seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31)


class MaskedEstimator(RowReader):
    """An estimator that codes new rows on its training rows, which its `model_` holds."""

    _types, _fewest_rows = (np.float64,), 2
    tol: float
    max_iter: int | None
    model_: Imputer | Predictor

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _limits(self) -> Limits:
        return Limits(self.tol, self.max_iter)

    def _training_rows(self, X: np.ndarray, **options: Any) -> TrainingRows:
        """`prepare_rows`, with a warning if it has clipped any value."""
        training = prepare_rows(rows := observe(X, name="X"), **options)
        warn_of_winsorising(rows, training.given)
        return training

    def _in_blocks(self, X: Any, work: Callable[[Observed], tuple]) -> list[np.ndarray]:
        """`work` gives arrays with a row for each sample. The last is the gap, which may warn."""
        check_is_fitted(self)
        # A memory map is read a block at a time, where checking it whole might copy it.
        X = X if isinstance(X, np.memmap) and X.ndim == 2 and len(X) else self._read(X)
        read = self._rows if isinstance(X, np.memmap) else functools.partial(observe, name="X")
        size = max(BLOCK_NUMBERS // max(self.model_.scaled.shape), 64)
        blocks = stream(lambda block: work(read(block)), X, rows=size)
        *results, gap = map(np.concatenate, zip(*blocks, strict=True))
        if (failed := ~(gap <= self.tol)).any():
            warnings.warn(
                f"{failed.sum()} of {len(gap)} samples did not converge: the worst duality gap is "
                f"{gap.max():.3g}, and tol is {self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return results

    def _estimate(self, X: Any, finish: Callable[[Observed, np.ndarray], Array]) -> np.ndarray:
        """`finish` gets each block of samples, and all their entries as the model sees them."""

        def work(samples: Observed) -> tuple[Array, np.ndarray]:
            estimate, gap = self.model_.estimate(samples, self._limits)
            return finish(samples, estimate), gap

        return self._in_blocks(X, work)[0]
