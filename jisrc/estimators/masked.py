"""What the classifiers and the imputer share: a table's way into their model, and out again."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from jisrc.core.containers import column_names
from jisrc.core.observed import Observed, observe
from jisrc.core.streaming import BLOCK_NUMBERS, stream
from jisrc.estimators.base import RowReader, like
from jisrc.estimators.containers import as_frame, in_container
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.features.encoding import Encoder, fit_encoder
from jisrc.features.frames import Reading, read_frame, read_training_frame
from jisrc.features.images import in_one_unit
from jisrc.features.kinds.numbers import Continuous
from jisrc.features.remarks import Drift, left_out_remarks, training_remarks
from jisrc.features.schema import Schema, Typed
from jisrc.imputation.filler import fill
from jisrc.kernels.coder import Limits
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.prediction.column_model import ColumnPredictor

# It gets a block's features and its columns' values, and gives arrays with a row for each sample.
Work = Callable[[Observed, np.ndarray], tuple]


def warn_of(remarks: Iterable[str], stacklevel: int = 4) -> None:
    for remark in remarks:
        warnings.warn(remark, UserWarning, stacklevel=stacklevel + 1)


class MaskedEstimator(RowReader):
    """An estimator that codes new rows on its training rows, which its `model_` holds.

    In place of a table it also takes `Typed` rows, as the commands read them. It then leaves to
    its caller all remarks on their columns and values.
    """

    _types, _fewest_rows = (np.float64,), 2
    kinds: Any
    missing_values: Any
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    encoder_: Encoder
    model_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def schema_(self) -> Schema:
        """The kinds of the columns, as `fit` found them."""
        return self.encoder_.schema

    @property
    def _limits(self) -> Limits:
        return Limits(self.tol, self.max_iter)

    @documented
    def ignored(self, X: Any) -> Any:
        """Tell which cells count as missing although they are not.

        They are values far outside their column's training values, and unseen categories.

        Parameters
        ----------
        $X

        Returns
        -------
        boolean array or DataFrame of shape (n_samples, n_features)
            It is true at those cells.
        """
        check_is_fitted(self)
        return like(X, self.encoder_.ignored(self._reading(X).rows.values))

    def _frame(self, X: Any, fitting: bool = False) -> pd.DataFrame:
        """`X` as a pandas frame, once its shape and its columns' names are checked."""
        if (frame := as_frame(X)) is None:
            return pd.DataFrame(self._read(X, fitting=fitting), copy=False)
        if fitting:
            self._reset()
        validate_data(self, frame, reset=fitting, skip_check_array=True)
        if len(frame) < (self._fewest_rows if fitting else 1) or not frame.shape[1]:
            raise ValueError(f"X has {len(frame)} samples and {frame.shape[1]} columns, too few")
        return frame

    def _reading(self, X: Any) -> Reading:
        return read_frame(self._frame(X), self.schema_, self.missing_values)

    def _read_training(self, X: Any, more_kinds: dict | None = None, quiet: bool = False) -> Typed:
        """The rows with the schema that is inferred from them. `more_kinds` overrule `kinds`."""
        if isinstance(X, Typed):
            self._frame(
                pd.DataFrame(X.values[:2], columns=X.schema.names if X.named else None), True
            )
            return X
        frame, kinds = self._frame(X, fitting=True), self.kinds
        kinds = (kinds or {}) | more_kinds if more_kinds else kinds
        plain = kinds is None and column_names(X) is None and set(frame.dtypes) == {np.dtype(float)}
        if plain and in_one_unit(observe(frame)):
            kinds = Continuous.name
        named = hasattr(self, "feature_names_in_")
        reading = read_training_frame(frame, named, kinds, self.missing_values)
        warn_of([] if quiet else reading.remarks())
        return reading.rows

    def _encode_training(self, X: Any, rows: Typed, depth: int = 0, **options: bool) -> Observed:
        """Fit `encoder_` to the `rows` of `X`, and give their features.

        `depth` is the number of calls between `fit` and this one, which its warnings skip.
        """
        self.encoder_ = encoder = fit_encoder(rows, **options)
        if not encoder.used.any():
            raise ValueError(
                f"X has no column to learn from. {' '.join(left_out_remarks(encoder))}"
            )
        if not isinstance(X, Typed):
            warn_of(
                [*left_out_remarks(encoder), *training_remarks(encoder, rows.values)], 3 + depth
            )
        return encoder.encode(rows.values)

    def _in_blocks(self, X: Any, work: Work, coded: bool = True) -> list[np.ndarray]:
        """The arrays that `work` gives for all rows. The last is the gap, which may warn.

        Blocks are smaller if the work is `coded`, and so holds a code on each training row.
        """
        check_is_fitted(self)
        drift, quiet, remarks = Drift(self.encoder_), isinstance(X, Typed), []
        # A memory map is read a block at a time, where reading it whole would copy it.
        if not (lazy := isinstance(X, np.memmap) and X.ndim == 2 and len(X)) and not quiet:
            reading = X if isinstance(X, Reading) else self._reading(X)
            X, remarks = reading.rows, reading.remarks()

        def on_block(block: np.ndarray) -> tuple:
            values = self._reading(block).rows.values if lazy else block
            if not quiet:
                drift.add(values)
            return work(self.encoder_.encode(values), values)

        count, width = self.model_.scaled.shape
        count = count if coded or not isinstance(self.model_, ColumnPredictor) else 1024
        size = max(BLOCK_NUMBERS // max(count, width, len(self.schema_)), 64)
        blocks = stream(on_block, X if lazy else X.values, rows=size)
        *results, gap = map(np.concatenate, zip(*blocks, strict=True))
        warn_of([*remarks, *drift.remarks()])
        if (failed := ~(gap <= self.tol)).any():
            warnings.warn(
                f"{failed.sum()} of {len(gap)} samples did not converge: the worst duality gap is "
                f"{gap.max():.3g}, and tol is {self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return results

    def _estimate(self, X: Any, finish: Callable[[np.ndarray, np.ndarray], Any]) -> np.ndarray:
        """`finish` gets each block's values, and all its features as the model sees them."""

        def work(samples: Observed, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            estimates, gap = self.model_.estimate(samples, self._limits)
            return finish(values, estimates), gap

        return self._in_blocks(X, work)[0]

    def _complete(self, X: Any, container: str) -> Any:
        """`X` with its holes filled, in the `container` that `in_container` takes."""
        check_is_fitted(self)
        if isinstance(X, Typed) or (isinstance(X, np.memmap) and self.schema_.usable.all()):
            return self._filled(X)
        reading = self._reading(X)
        return in_container(X, reading, self._filled(reading), container)

    def _filled(self, X: Any) -> np.ndarray:
        model, encoder = self.model_, self.encoder_
        if not (filler := isinstance(model, ColumnPredictor) and model.cell_filler(encoder)):
            return self._estimate(X, encoder.fill)

        def work(_: Observed, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return fill(filler, encoder, values, np.zeros(len(values), int)), np.zeros(len(values))

        return self._in_blocks(X, work, coded=False)[0]
