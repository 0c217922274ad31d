"""What an estimator's parameters may be. Only this file uses scikit-learn's private names."""

from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import Interval, StrOptions

__all__ = ["COUNT", "NOT_NEGATIVE", "POSITIVE", "Interval", "StrOptions", "check_parameters"]

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")


def check_parameters(estimator: Any) -> None:
    """Raise unless each parameter meets the estimator's `_parameter_constraints`."""
    estimator._validate_params()
