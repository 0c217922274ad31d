"""The transformer that fills in missing entries."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from jisrc.estimators.bounds import with_bounds
from jisrc.estimators.constraints import COUNT, NOT_NEGATIVE, POSITIVE, parameter
from jisrc.estimators.containers import as_frame
from jisrc.estimators.imputing import Imputing, group_numbers
from jisrc.estimators.masked import warn_of
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.validating import Validation
from jisrc.features.frames import by_position
from jisrc.features.kinds.identifier import Identifier
from jisrc.features.kinds.numbers import Continuous, Whole
from jisrc.features.kinds.times import Timed
from jisrc.features.scaling import unit_ranges, varies
from jisrc.features.schema import Typed
from jisrc.imputation.cells.column import N_STEPS
from jisrc.imputation.cells.filler import (
    MOST_COLUMNS,
    CellFiller,
    Timing,
    is_narrow,
    stretches,
    suits_cells,
)
from jisrc.imputation.cells.model import FRACTIONS, CellModel
from jisrc.imputation.search import tune_imputer
from jisrc.imputation.series.model import Timeline
from jisrc.imputation.training import prepare_rows
from jisrc.kernels.strata import Strata
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.validation.copies import merged_groups, originals
from jisrc.validation.folds import Progress

SHARED_TIMES = "Many rows share a time. If they form several series, name those with groups."


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ISRCImputer(Imputing):
    """Fill in missing entries from the training rows: fit once, then transform any rows.

    Each column of a table is predicted from the others, in a kernel that is learned for it. An
    image or a spectrum is coded on its nearest training rows, and a Gaussian conditional mean
    corrects that fit. A fill is a value that its column can hold. `interval` and `probabilities`
    say how sure it is, and `sample` draws the tables that statistical inference needs.

    Parameters
    ----------
    p : float or sequence of float, default=(0.2, 0.4, 0.6, 0.85)
        The fractions of a held-out row that stay observed, unless `fit` is given `like`. A table
        that has holes is validated with those.
    cv : int or cross-validation splitter, default=5
        The folds for dense rows. In a table each row, or each of the `groups`, is held out alone.
    $random_state
    $table
    time : str or int, default=None
        The name or position of a column of dates or numbers. A hole is then also filled from the
        rows before and after it, among the rows that are transformed together.
    bounds : dict or pair, default=None
        The least and the most that a fill may be, by column or for all columns of numbers. None
        leaves an end to the column's own values. Observed cells are never changed.
    raw : bool, default=False
        Whether numbers get their expected values, neither rounded nor kept to the column's own
        limits. A column of 0 and 1 then gets the probability of 1.
    add_indicator : bool, default=False
        Whether results end in a column for each one that had holes in `fit`, which is 1 at a hole.
    $limits

    Attributes
    ----------
    $schema
    errors_, baseline_errors_ : array of shape (n_features,)
        Each column's error on held-out cells, in holes like the training rows' own, and that of
        its mean or commonest level. It is the root mean square, or the fraction of wrong levels.
        It is NaN for a column that has had no hole to fill.
    error_ : float
        The validation error of all columns together, over that of the baseline.
    recipe_ : dataclass or None
        For dense rows, the chosen hyperparameters, which `help(imputer.recipe_)` describes.
    $ranges
    n_iter_ : int
        The steps of a kernel's descent, or for dense rows the hyperparameters that were tried.
    $features_in

    References
    ----------
    Shi, Zheng and Yang (2015) complete a row from its code, and Buck (1960) by a conditional mean.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from jisrc.estimators import ISRCImputer
    >>> X = load_wine().data
    >>> new = X[1::2].copy()
    >>> new[:, 6] = np.nan  # the flavanoids
    >>> imputer = ISRCImputer().fit(X[::2], like=new)
    >>> errors = imputer.transform(new)[:, 6] - X[1::2, 6]
    >>> bool(errors.std() < 0.6 * X[:, 6].std())
    True
    """

    p: Any = parameter(FRACTIONS, POSITIVE, "array-like")
    cv: Any = parameter(5, "cv_object")
    random_state: Any = parameter(0, "random_state")
    kinds: Any = parameter(None, dict, {"continuous"})
    missing_values: Any = None
    time: str | int | None = parameter(None, str, int)
    bounds: Any = parameter(None, dict, "array-like")
    raw: bool = parameter(False, "boolean")
    add_indicator: bool = parameter(False, "boolean")
    tol: float = parameter(DEFAULT_TOL, NOT_NEGATIVE)
    max_iter: int | None = parameter(None, COUNT)

    @documented
    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        like: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from `X`, and keep all of its rows.

        Of a table, it learns the columns that have holes. Any other is learned when it gets one.

        Parameters
        ----------
        $X
        y : array of shape (n_samples,), default=None
            Labels of dense rows, which shape the metric in which neighbours are sought if that
            validates better. A target with more than half as many values as rows is ignored.
        groups : array of shape (n_samples,) or str, default=None
            A name for each row, such as its subject, or the column that has those. With `time`
            each group is a series of its own. Without, a group's rows are held out together,
            unless it is a table's own holes that are validated.
        $validation

        Returns
        -------
        $fitted
        """
        rows = self._read_training(X)
        columns = _columns(X, len(rows.schema))
        time = None
        if self.time is not None:
            [time] = by_position("time", {self.time: None}, columns)
            if isinstance(rows.schema[time], Identifier) and not isinstance(X, Typed):
                rows = self._read_training(X, {time: Whole.name}, quiet=True)
            if not isinstance(rows.schema[time], Continuous | Whole | Timed):
                raise ValueError(
                    f"time must name dates or numbers, but {self.time!r} is {rows.schema[time]}"
                )
        features = self._encode_training(X, rows, for_filling=True)
        self.encoder_ = encoder = with_bounds(self.encoder_, self.bounds, self.raw, columns)
        self._holed = np.flatnonzero(np.isnan(rows.values).any(axis=0) & encoder.used)
        self._group_column, groups = _find_groups(X, groups, columns)
        check_consistent_length(rows.values, groups)
        if time is not None and not is_narrow(encoder):
            raise ValueError(f"time is for tables of up to {MOST_COLUMNS} columns, and X has more")
        self._timing = None
        by_cell = suits_cells(encoder, rows) and not rows.schema.is_assay
        if varies(features) and (by_cell or time is not None):
            self._fit_table(
                rows, time, Validation(None, groups, like, progress), not isinstance(X, Typed)
            )
            scaling = unit_ranges(np.asarray(features.fill(features.column_means())))
        else:
            labels = _class_numbers(rows.values, y)
            plan = self._plan(rows, labels, Validation(self.cv, groups, like, progress))
            training = prepare_rows(features, encoder.of_feature, for_filling=True)
            model, self.error_, self.n_iter_ = tune_imputer(training, Strata.of(labels), plan)
            self.model_ = dataclasses.replace(model, mask=np.asarray(features.mask))
            self.recipe_, scaling = model.config, training.scaling
        self.scale_ = encoder.by_column(scaling.spans)
        return self

    def _fit_table(
        self, rows: Typed, time: int | None, validation: Validation, remarks: bool
    ) -> None:
        (_, groups, like, progress), values, used = validation, rows.values, self.encoder_.used
        seed, together = self._seed(), originals(self.encoder_.usable(values)[:, used])
        if time is not None:
            timeline = Timeline(values[:, time], group_numbers(groups, len(values)))
            self._timing = Timing(time, *timeline, [None] * len(used))
            if groups is None and remarks and 2 * len(np.unique(timeline.times)) <= len(values):
                warn_of([SHARED_TIMES], 3)
            together = stretches(values, timeline)
        elif groups is not None and (like is not None or not len(self._holed)):
            # A table's own holes are filled with the help of their groups, and are validated so.
            together = merged_groups(groups, together)
        examples = rows if like is None else like
        examples = examples if isinstance(examples, Typed) else self._reading(like).rows
        model = CellModel.of(self.encoder_, values, together, examples.values, seed, self.p)
        filler = CellFiller(model, self._timing)
        holed = np.isnan(self.encoder_.usable(examples.values)).any(axis=0) & used
        filler.learn(np.flatnonzero(holed if holed.any() else used).tolist(), progress)
        own, plain = filler.errors()
        self.error_ = float(np.mean(own[plain > 0] / plain[plain > 0])) if any(plain > 0) else 1.0
        self.model_, self.recipe_, self.n_iter_ = model, None, N_STEPS


def _columns(X: Any, count: int) -> pd.Index:
    """The names by which the parameters may call the columns."""
    if isinstance(X, Typed):
        return pd.Index(X.schema.names or range(count))
    return pd.RangeIndex(count) if (frame := as_frame(X)) is None else frame.columns


def _find_groups(X: Any, groups: Any, columns: pd.Index) -> tuple[int | None, Any]:
    """The position of the column that has the groups, if one does, and each row's group."""
    name = groups if isinstance(groups, str) else getattr(groups, "name", None)
    if isinstance(groups, str):
        [place] = by_position("groups", {name: None}, columns)
        frame = pd.DataFrame(X.values) if isinstance(X, Typed) else as_frame(X)
        assert frame is not None  # An array has no names, and has been refused.
        return place, frame.iloc[:, place]
    if isinstance(name, str) and name in columns and not isinstance(X, Typed):
        found, own = _find_groups(X, name, columns)
        if np.array_equal(group_numbers(own, 0), group_numbers(groups, 0)):
            return found, groups
    return None, groups


def _class_numbers(X: np.ndarray, y: Any) -> np.ndarray:
    """Each row's class as a number, or all zero where `y` names no classes."""
    if y is not None and np.size(y := np.asarray(y, object)) == len(y):
        check_consistent_length(X, y)
        numbers, names = pd.factorize(y.ravel(), use_na_sentinel=False)
        if 2 * len(names) <= len(X):
            return numbers
    return np.zeros(len(X), int)
