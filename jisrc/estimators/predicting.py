"""What a fitted classifier and a fitted regressor can both do."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from jisrc.core.arrays import check_count
from jisrc.core.observed import Observed
from jisrc.estimators.masked import MaskedEstimator
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.features.schema import Typed
from jisrc.prediction.column_model import ColumnPredictor
from jisrc.prediction.model import Predictor


class Predicting(MaskedEstimator):
    """An estimator whose `model_` has a head."""

    model_: Predictor | ColumnPredictor
    sources_: np.ndarray

    @documented
    def complete(self, X: Any) -> Any:
        """Fill the missing entries of each row from the training rows.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            `X` with its holes filled, and its other entries exactly as they were. A pandas frame
            comes back as one, and so does a polars frame that holds more than numbers.
        """
        return self._complete(X, "pandas" if isinstance(X, pd.DataFrame) else "default")

    def _outputs(self, X: Any, fallback: str) -> np.ndarray:
        """The head's outputs, with a warning that rows with no usable entry get the `fallback`."""
        outputs, _, _, empty = self._explained(X, 0)
        if empty.any() and not isinstance(X, Typed):
            rows = np.array2string(np.flatnonzero(empty), separator=", ", threshold=10)
            message = f"Rows {rows} have no usable entry, so they get {fallback}."
            warnings.warn(message, UserWarning, stacklevel=4)
        return outputs

    def _explained(self, X: Any, count: int) -> list[np.ndarray]:
        """The outputs, the rows with the largest codes, those codes, and which rows are empty."""
        if count != 0:
            check_count("count", count)

        def work(samples: Observed, _: np.ndarray) -> tuple:
            outputs, codes, gap, trusted = self.model_.predict(samples, self._limits, count > 0)
            if not count:
                return outputs, codes[:, :0].astype(int), codes[:, :0], ~trusted.any(axis=1), gap
            codes = np.pad(codes, [(0, 0), (0, count)])
            rows = np.argpartition(-codes, count - 1, axis=1)[:, :count]
            order = np.lexsort((rows, -np.take_along_axis(codes, rows, axis=1)))
            rows = np.take_along_axis(rows, order, axis=1)
            weights = np.take_along_axis(codes, rows, axis=1).clip(min=0)
            rows = np.where(weights > 0, self.sources_.take(rows, mode="clip"), -1)
            return outputs, rows, weights, ~trusted.any(axis=1), gap

        return self._in_blocks(X, work, coded=count > 0)
