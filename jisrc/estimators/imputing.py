"""What a fitted imputer can do: fills, intervals, probabilities and draws."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, check_random_state

from jisrc.core.arrays import check_count
from jisrc.core.docstrings import SharedText
from jisrc.estimators.constraints import as_set_output
from jisrc.estimators.containers import chosen_container, in_container, with_columns
from jisrc.estimators.masked import warn_of
from jisrc.estimators.parameters import documented_isrc
from jisrc.estimators.validating import SelfTuning
from jisrc.features.frames import Reading, by_position
from jisrc.features.remarks import Drift
from jisrc.features.schema import Typed
from jisrc.imputation.cells.filler import CellFiller, Timing
from jisrc.imputation.cells.model import CellModel
from jisrc.imputation.filler import Filler, fill, intervals, probabilities
from jisrc.imputation.halves import DenseFiller
from jisrc.imputation.model import Imputer, ImputerConfig

documented = SharedText(
    documented_isrc,
    series="""
    groups : array of shape (n_samples,), default=None
        With `time`, the series that each row belongs to. It is needed only for new rows, and only
        if `fit` was given groups that are no column of the table.
    """,
)


def group_numbers(groups: Any, count: int) -> np.ndarray:
    """A number for each row's group, or so many zeros if there are none."""
    if groups is None:
        return np.zeros(count, int)
    return pd.factorize(np.ravel(np.asarray(groups, object)), use_na_sentinel=False)[0]


class Request(NamedTuple):
    """Rows to be filled. `reading` is None if they came as `Typed` rows."""

    X: Any
    reading: Reading | None
    values: np.ndarray
    groups: np.ndarray


class Imputing(OneToOneFeatureMixin, TransformerMixin, SelfTuning):
    """An estimator whose `model_` has a distribution for each hole."""

    model_: Imputer | CellModel
    recipe_: ImputerConfig | None
    add_indicator: bool
    _timing: Timing | None = None
    _group_column: int | None = None
    _holed: np.ndarray = np.zeros(0, int)

    @property
    def _filler(self) -> Filler:
        check_is_fitted(self)
        if isinstance(self.model_, CellModel):
            return CellFiller(self.model_, self._timing)
        return DenseFiller(self.encoder_, self.model_)

    @property
    def errors_(self) -> np.ndarray:
        """Each column's error on held-out cells."""
        return self._filler.errors()[0]

    @property
    def baseline_errors_(self) -> np.ndarray:
        """The error of each column's mean or commonest level on the same cells."""
        return self._filler.errors()[1]

    @documented
    def transform(self, X: Any, groups: Any = None) -> Any:
        """Fill the missing entries of each row.

        The fills are right on average and vary less than real values, so a standard error or a
        slope from this table is wrong. Use `sample` and `pool` for those.

        Parameters
        ----------
        $X
        $series

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            `X` with its holes filled, and its other entries exactly as they were. A frame that
            holds more than numbers comes back as a frame with the same types, and so does any
            frame after `set_output`. A column of numbers that was empty in `fit` is filled with 0.
        """
        filler = self._filler
        if isinstance(filler, DenseFiller) and not self.add_indicator:
            return self._complete(X, chosen_container(self))
        request = self._request(X, groups)
        if isinstance(filler, DenseFiller):
            filled = self._estimate(Typed(self.schema_, request.values), self.encoder_.fill)
        else:
            filled = fill(filler, self.encoder_, request.values, request.groups)
        return self._result(request, filled)

    @documented
    def interval(self, X: Any, coverage: float = 0.9, groups: Any = None) -> tuple[Any, Any]:
        """Give the range in which each missing value is likely to lie.

        Parameters
        ----------
        $X
        coverage : float, default=0.9
            The fraction of the missing values that their intervals should hold, ends included.
        $series

        Returns
        -------
        low, high : array or DataFrame of shape (n_samples, n_features)
            Each is like the result of `transform`. Both have an observed cell's own value. A
            category with no order has no range, so both have its fill; see `probabilities`.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, got {coverage}")
        filler, request = self._filler, self._request(X, groups)
        low, high = intervals(filler, self.encoder_, request.values, request.groups, coverage)
        return self._result(request, low), self._result(request, high)

    @documented
    def probabilities(self, X: Any, column: str | int, groups: Any = None) -> pd.DataFrame:
        """Give the probability of each level of a category or a boolean, in each row.

        Parameters
        ----------
        $X
        column : str or int
            The column's name or position.
        $series

        Returns
        -------
        DataFrame of shape (n_samples, n_levels)
            It has a column for each level, named by its text, or False and True. An observed level
            has the probability 1.
        """
        filler, request, schema = self._filler, self._request(X, groups), self.schema_
        names = request.reading.frame.columns if request.reading else schema.names
        [place] = by_position("column", {column: None}, pd.Index([] if names is None else names))
        if not (kind := schema[place]).has_levels:
            raise ValueError(f"column {column!r} is {kind} and has no levels; use interval for it")
        found = probabilities(filler, self.encoder_, request.values, request.groups, place)
        index = request.reading.frame.index if request.reading else None
        return pd.DataFrame(found, index, list(getattr(kind, "levels", (False, True))))

    @documented
    def sample(
        self, X: Any, n_draws: int = 20, random_state: Any = None, groups: Any = None
    ) -> list[Any]:
        """Draw completed tables, for multiple imputation.

        They differ by the noise and by the model's own uncertainty. Analyse each, and `pool` the
        results. The table must have all columns of the analysis, its outcome too.

        Parameters
        ----------
        $X
        n_draws : int, default=20
            The number of tables.
        random_state : int, RandomState or None, default=None
            The seed of the draws. With None it is the imputer's own.
        $series

        Returns
        -------
        list of arrays or DataFrames
            Each is like the result of `transform`.
        """
        check_count("n_draws", n_draws)
        filler, request = self._filler, self._request(X, groups)
        state = check_random_state(self.random_state if random_state is None else random_state)
        generator = np.random.default_rng([state.randint(2**31), 1])
        tables = filler.draws(request.values, request.groups, n_draws, generator)
        return [self._result(request, table) for table in tables]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of a result.

        Parameters
        ----------
        input_features : array of str, default=None
            The names of the input's columns, if it had none of its own.

        Returns
        -------
        array of str
            Those names, and then "missingindicator_" before each name that has an indicator.
        """
        names = super().get_feature_names_out(input_features)
        added = [f"missingindicator_{name}" for name in names[self._holed]] * self.add_indicator
        return np.array([*names, *added], object)

    def _request(self, X: Any, groups: Any) -> Request:
        reading = None if isinstance(X, Typed) else self._reading(X)
        values = reading.rows.values if reading else X.values
        if reading:
            # Later rows are expected to have later times.
            timed = np.arange(values.shape[1]) == (self._timing.column if self._timing else -1)
            (drift := Drift(self.encoder_)).add(np.where(timed, np.nan, values))
            warn_of([*reading.remarks(), *drift.remarks()], 3)
        if groups is None and self._timing and self._timing.groups.any():
            assert isinstance(self.model_, CellModel)
            if (place := self._group_column) is not None:
                groups = reading.frame.iloc[:, place] if reading else values[:, place]
            elif np.array_equal(self.encoder_.usable(values), self.model_.values, equal_nan=True):
                groups = self._timing.groups
            else:
                raise ValueError("the imputer was fitted with groups, so new rows need groups too")
        if isinstance(groups, str) and reading:
            [place] = by_position("groups", {groups: None}, reading.frame.columns)
            groups = reading.frame.iloc[:, place]
        check_consistent_length(values, groups)
        return Request(X, reading, values, group_numbers(groups, len(values)))

    def _result(self, request: Request, filled: np.ndarray) -> Any:
        """The `filled` values in the container that the user expects, with any indicators."""
        X, reading, values, _ = request
        result = in_container(X, reading, filled, chosen_container(self)) if reading else filled
        if self.add_indicator:
            names = self.get_feature_names_out()[self.n_features_in_ :]
            result = with_columns(result, names, 1.0 * np.isnan(values[:, self._holed]))
        return as_set_output(self, result, X) if reading else result
