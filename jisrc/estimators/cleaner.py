"""The transformer that finds and mends wrong cells."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jisrc.estimators.base import like
from jisrc.estimators.constraints import NOT_NEGATIVE, parameter
from jisrc.estimators.containers import chosen_container, in_container
from jisrc.estimators.masked import MaskedEstimator
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.features.encoding import fit_encoder
from jisrc.features.frames import Reading, filled_frame
from jisrc.features.scaling import varies
from jisrc.features.schema import Typed
from jisrc.imputation.cells.filler import suits_cells
from jisrc.imputation.cleaning.dense import DenseCleaner, fit_dense_cleaner
from jisrc.imputation.cleaning.tables import TableCleaner, fit_table_cleaner
from jisrc.validation.folds import Progress

# The absolute loss cannot tell a wrong entry among fewer, however short the table is.
FEWEST_DENSE_COLUMNS = 16


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class CellCleaner(OneToOneFeatureMixin, TransformerMixin, MaskedEstimator):
    """Find the cells that do not suit the rest of their row, and replace them if asked.

    Each cell is predicted from its row, by a model that has not seen that row. So a value is found
    even if it is ordinary for its column. An image or a spectrum is first coded on the others with
    the absolute loss. The training rows may have mistakes and holes, and are usually the very rows
    to be cleaned. A suspect may also be a true surprise, so look before you replace it.

    Parameters
    ----------
    threshold : float, default=1.0
        A cell is flagged if its score is above this. The default asks for odds of 9 to 1.
    $table
    $random_state

    Attributes
    ----------
    $schema
    n_iter_ : int
        How often the rows were fitted, each time without the suspects so far.
    $features_in

    References
    ----------
    Rousseeuw and Van den Bossche (2018) also judge each cell by the rest of its row.

    Examples
    --------
    >>> from jisrc.estimators import CellCleaner
    >>> X = np.random.default_rng(0).normal(size=(100, 3)) * 0.05 + np.sin(np.arange(100))[:, None]
    >>> X[2, 1] *= -1  # ordinary for its column, and wrong for its row
    >>> CellCleaner().fit(X).suspects(X).loc[0, ["row", "column"]].tolist()
    [2, 1]
    """

    threshold: float = parameter(1.0, NOT_NEGATIVE)
    kinds: Any = parameter(None, dict, {"continuous"})
    missing_values: Any = None
    random_state: Any = parameter(0, "random_state")

    @documented
    def fit(self, X: Any, y: Any = None, *, progress: Progress | None = None) -> Self:
        """Learn how the columns of `X` go together, without its likely mistakes.

        Parameters
        ----------
        $X
        $unused_y
        progress : callable, default=None
            It is called with the work that is done and the total.

        Returns
        -------
        $fitted
        """
        rows, progress = self._read_training(X), progress or (lambda *_: None)
        self.encoder_ = encoder = fit_encoder(rows, for_filling=True)
        if not encoder.used.any() or not varies(encoder.encode(rows.values)):
            raise ValueError("X has no column with two different values to learn from")
        self.model_: TableCleaner | DenseCleaner
        if suits_cells(encoder, rows) or rows.values.shape[1] < FEWEST_DENSE_COLUMNS:
            self.model_ = fit_table_cleaner(encoder, rows.values, self._seed(), progress)
            self.n_iter_ = len(self.model_.passes)
        else:
            self.model_, self.n_iter_ = fit_dense_cleaner(encoder, rows, progress), 2
        return self

    @documented
    def inspect(self, X: Any) -> tuple[Any, Any]:
        """Give each cell's score and the value that its row suggests.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : array or DataFrame of shape (n_samples, n_features)
            What `score_cells` gives.
        expected : array or DataFrame of shape (n_samples, n_features)
            `X` with each cell that has a score replaced by its expected value.
        """
        reading, scores, expected = self._findings(X)
        return like(X, scores), self._replaced(X, reading, expected, "pandas")

    @documented
    def score_cells(self, X: Any) -> Any:
        """Score each cell by how likely it is to be wrong.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            The decimal log of one plus the odds that the cell is wrong, so 2 means 99 to 1. It is 0
            for holes, identifiers and free text.
        """
        return like(X, self._findings(X)[1])

    @documented
    def flag(self, X: Any) -> Any:
        """Tell which cells are suspect.

        Parameters
        ----------
        $X

        Returns
        -------
        boolean array or DataFrame of shape (n_samples, n_features)
            It is true where the score is above `threshold`.
        """
        return self.score_cells(X) > self.threshold

    @documented
    def suspects(self, X: Any) -> pd.DataFrame:
        """List the flagged cells, the likeliest mistake first.

        Parameters
        ----------
        $X

        Returns
        -------
        DataFrame
            Each line has a cell's `row` and `column`, its `value`, the `expected` one and its
            `score`. Rows and columns have a frame's own labels, or else their positions.
        """
        reading, scores, expected = self._findings(X)
        assert reading
        frame, flagged = reading.frame, scores > self.threshold
        mended = filled_frame(_blanked(reading, flagged), np.where(flagged, expected, np.nan))
        cells = np.argwhere(flagged)[np.argsort(-scores[flagged], kind="stable")].tolist()
        lines = [
            (frame.index[at], frame.columns[place], frame.iat[at, place], mended.iat[at, place])
            for at, place in cells
        ]
        found = pd.DataFrame(lines, columns=["row", "column", "value", "expected"], dtype=object)
        return found.assign(score=-np.sort(-scores[flagged]))

    @documented
    def transform(self, X: Any) -> Any:
        """Replace each flagged cell by its expected value.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            `X` with all other cells as they were, and its holes still there. It is a frame in the
            same cases as for `ISRCImputer`.
        """
        reading, scores, expected = self._findings(X)
        expected[scores <= self.threshold] = np.nan
        return self._replaced(X, reading, expected, chosen_container(self))

    def _findings(self, X: Any) -> tuple[Reading | None, np.ndarray, np.ndarray]:
        check_is_fitted(self)
        reading = None if isinstance(X, Typed) else self._reading(X)
        values = reading.rows.values if reading else X.values
        log_odds, expected = self.model_.inspect(values)
        expected[np.isneginf(log_odds)] = np.nan
        return reading, np.logaddexp(0, log_odds) / np.log(10), expected

    def _replaced(self, X: Any, reading: Reading | None, new: np.ndarray, container: str) -> Any:
        """`X` with the `new` values, wherever those are not NaN."""
        values = np.where(np.isnan(new), reading.rows.values if reading else X.values, new)
        return (
            in_container(X, _blanked(reading, new == new), values, container) if reading else values
        )


def _blanked(reading: Reading, cells: np.ndarray) -> Reading:
    """As if the flagged `cells` were holes."""
    rows = reading.rows
    return reading._replace(rows=rows._replace(values=np.where(cells, np.nan, rows.values)))
