"""What an estimator's parameters may be. Only this file uses scikit-learn's private names."""

import dataclasses
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils._set_output import _wrap_data_with_container
from sklearn.utils.validation import _check_sample_weight

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="both")
BELOW_ONE = Interval(Real, 0, 1, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
COUNT_OR_ZERO = Interval(Integral, 0, None, closed="left")


def parameter(default: Any, *allowed: Any) -> Any:
    """A field of an estimator's dataclass, with what it may be in scikit-learn's notation.

    A set holds strings to choose from. None is also allowed if it is the default.
    """
    listed = [StrOptions(each) if isinstance(each, set) else each for each in allowed]
    listed += [None] if default is None else []
    return dataclasses.field(default=default, metadata={"allowed": listed})


def check_parameters(estimator: Any) -> None:
    """Raise unless each parameter is one of the things that its field allows."""
    fields = [field for field in dataclasses.fields(estimator) if field.metadata]
    allowed = {field.name: field.metadata["allowed"] for field in fields}
    name = type(estimator).__name__
    validate_parameter_constraints(allowed, estimator.get_params(deep=False), name)


def check_weights(sample_weight: Any, count: int) -> np.ndarray:
    """A weight for each of so many rows, none of which is negative."""
    return _check_sample_weight(sample_weight, np.zeros((count, 1)), ensure_non_negative=True)


def as_set_output(transformer: Any, result: Any, X: Any) -> Any:
    """A `result` for `X` in the container that `set_output` has chosen for `transform`."""
    return _wrap_data_with_container("transform", result, X, transformer)
