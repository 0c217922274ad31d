"""What all estimators share: reading rows of numbers, and being pickled."""

import warnings
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_random_state, validate_data

from jisrc.core.arrays import not_numbers
from jisrc.core.containers import column_names, unpack
from jisrc.core.observed import Observed, observe
from jisrc.estimators.constraints import check_parameters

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

    def _reset(self) -> None:
        """Begin a fit. One that fails must not leave the old model beside the new features."""
        check_parameters(self)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _read(self, X: Any, *y: Any, fitting: bool = False, **options: Any) -> Any:
        """`X` as an array with NaN, and `y` with it if that is given."""
        if fitting:
            self._reset()
        X = X if sparse.issparse(X) else _with_nan(X)
        options = {"dtype": self._types, "ensure_all_finite": "allow-nan"} | options
        options["ensure_min_samples"] = self._fewest_rows if fitting else 1
        with np.errstate(invalid="ignore"):
            return validate_data(self, X, *y, reset=fitting, **options)

    def _rows(self, X: Any, fitting: bool = False) -> Observed:
        return observe(self._read(X, fitting=fitting), name="X")

    def _seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31)
