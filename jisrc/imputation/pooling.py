"""Rubin's rules, which make one inference of the analyses of several completed tables."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jisrc.core.arrays import check_finite, check_positive, real_array


class Pooled(NamedTuple):
    """What `pool` infers about each parameter.

    Each field is a float if the draws gave one number each, a Series with the parameters' names if
    they gave names, and else an array of shape (n_parameters,). For a table of the results with a
    row for each parameter, use `pandas.DataFrame(pooled._asdict())`.

    Attributes
    ----------
    estimate : float, array or Series
        The mean of the draws' estimates.
    low, high : float, array or Series
        The ends of the confidence interval.
    standard_error : float, array or Series
        The root of the total variance, which is `within + (1 + 1 / n_draws) * between`.
    df : float, array or Series
        The degrees of freedom of the t distribution behind the interval and the p value.
    p_value : float, array or Series
        The two-sided p value of the hypothesis that the parameter is zero.
    missing_information : float, array or Series
        The fraction of the information on the parameter that the holes have taken, which R's mice
        calls `fmi`. The higher it is, the more draws are needed.
    within : float, array or Series
        The mean of the draws' variances: the uncertainty that a complete table would leave.
    between : float, array or Series
        The variance of the estimates among the draws: the uncertainty that the holes add.
    """

    estimate: Any
    low: Any
    high: Any
    standard_error: Any
    df: Any
    p_value: Any
    missing_information: Any
    within: Any
    between: Any


def pool(estimates: Any, variances: Any, *, df: float = np.inf, coverage: float = 0.95) -> Pooled:
    """Combine the analyses of several draws of a completed table by Rubin's rules.

    Run the same analysis on each table that `ISRCImputer.sample` draws, and pass its results here.
    The intervals then carry the uncertainty of the fills as well as that of the sample. The rules
    take an estimate to be roughly normal, so pool a log odds ratio and not an odds ratio.

    Parameters
    ----------
    estimates : array of shape (n_draws,) or (n_draws, n_parameters), or list of Series
        The estimates from each of at least two draws. Series, such as the `params` of statsmodels,
        keep their names and are matched by them. So does a DataFrame with a row for each draw.
    variances : array or list like `estimates`, or of shape (n_draws, n_parameters, n_parameters)
        The squared standard errors from each draw, such as `bse**2` in statsmodels. Covariance
        matrices, such as `cov_params()`, are taken too, and their diagonals are used.
    df : float, default=float("inf")
        The degrees of freedom that the analysis would have on a complete table: for a regression,
        the number of rows less that of the coefficients. The default suits large samples.
    coverage : float, default=0.95
        The probability, strictly between 0 and 1, with which an interval should hold the truth.

    Returns
    -------
    Pooled
        The `estimate` of each parameter, its interval from `low` to `high`, and diagnostics.

    References
    ----------
    Rubin (1987) gives the rules, and Barnard and Rubin (1999) the degrees of freedom.

    Examples
    --------
    Five draws of a table with 100 rows gave these slopes and standard errors.

    >>> from jisrc.estimators import pool
    >>> slopes = [0.52, 0.44, 0.58, 0.47, 0.49]
    >>> errors = np.array([0.10, 0.11, 0.10, 0.09, 0.10])
    >>> pooled = pool(slopes, errors**2, df=98)
    >>> print(f"{pooled.estimate:.2f}, from {pooled.low:.2f} to {pooled.high:.2f}")
    0.50, from 0.26 to 0.74
    >>> round(pooled.missing_information, 2)
    0.3
    """
    if not (isinstance(df, Real) and df > 0):
        raise ValueError(f"df must be one positive number, or inf for a large sample, got {df!r}")
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}")
    estimates, names = _read_draws("estimates", estimates, None)
    variances, names = _read_draws("variances", variances, names)
    if estimates.ndim not in (1, 2):
        raise ValueError(
            f"estimates has shape {estimates.shape}, but it must hold a number or a vector for "
            "each draw"
        )
    if len(estimates) < 2:
        raise ValueError(
            f"pooling needs at least 2 draws, got {len(estimates)}; analyse each of the tables "
            "from `ISRCImputer.sample`, and put the draws along the first axis"
        )
    if estimates.ndim == 2 and variances.shape == (*estimates.shape, estimates.shape[1]):
        variances = variances.diagonal(axis1=1, axis2=2)
    if variances.shape != estimates.shape:
        raise ValueError(
            f"variances has shape {variances.shape}, but estimates has {estimates.shape}; give a "
            "variance for each estimate, or a covariance matrix for each draw"
        )
    for name, values in ("estimates", estimates), ("variances", variances):
        check_finite(name, values, "the first index is the draw whose analysis failed")
    check_positive("variances", variances, or_zero=True)
    pooled = rubins_rules(estimates, variances, float(df), float(coverage))
    if estimates.ndim == 1:
        return Pooled._make(map(float, pooled))
    if names is None:
        return pooled
    return Pooled._make(pd.Series(each, names, name=key) for key, each in pooled._asdict().items())


def rubins_rules(
    estimates: np.ndarray, variances: np.ndarray, complete_df: float, coverage: float
) -> Pooled:
    """Pool along the first axis, with the degrees of freedom of Barnard and Rubin (1999)."""
    count = len(estimates)
    # Draws that agree have no variance about the first one, whatever the rounding of their mean.
    shifts = estimates - estimates[0]
    estimate = estimates[0] + shifts.mean(axis=0)
    within, between = variances.mean(axis=0), shifts.var(axis=0, ddof=1)
    added = (1 + 1 / count) * between
    error = np.sqrt(within + added)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        from_holes = np.where(added > 0, added / (within + added), 0.0)
        observed_df = np.inf
        if complete_df < np.inf:
            observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - from_holes)
        df = 1 / (from_holes**2 / (count - 1) + 1 / observed_df)
        statistic = np.where(estimate == 0, 0.0, np.abs(estimate) / error)
    # No degree of freedom is left if all variance comes from the holes of a small sample.
    margin = error * np.where(df > 0, -special.stdtrit(df, (1 - coverage) / 2), np.inf)
    p_value = np.where(df > 0, 2 * special.stdtr(df, -statistic), 1.0)
    missing = from_holes + (1 - from_holes) * 2 / (df + 3)
    low, high = estimate - margin, estimate + margin
    return Pooled(estimate, low, high, error, df, p_value, missing, within, between)


def _read_draws(name: str, draws: Any, names: pd.Index | None) -> tuple[np.ndarray, Any]:
    """The draws as an array, and the parameters' names. Named entries follow the first names."""
    if isinstance(draws, pd.DataFrame):
        draws = [row for _, row in draws.iterrows()]
    if isinstance(draws, list | tuple):
        draws = list(draws)
        for index, draw in enumerate(draws):
            if isinstance(draw, pd.Series | pd.DataFrame):
                names = draw.index if names is None else names
                draws[index] = _in_order(f"{name}[{index}]", draw, names)
            if np.shape(draws[index]) != np.shape(draws[0]):
                raise ValueError(
                    f"{name}[{index}] has shape {np.shape(draw)}, but {name}[0] has "
                    f"{np.shape(draws[0])}; fit the same model to every draw"
                )
    return np.asarray(real_array(name, draws), float), names


def _in_order(name: str, draw: pd.Series | pd.DataFrame, names: pd.Index) -> np.ndarray:
    """The values of a vector or a covariance matrix, in the order of `names` along each axis."""
    for axis, own in enumerate(draw.axes):
        if own.equals(names):
            continue
        if not (own.is_unique and names.is_unique and set(own) == set(names)):
            raise ValueError(
                f"{name} has the names {own.tolist()}, but the first named draw has "
                f"{names.tolist()}; fit the same model to every draw"
            )
        draw = draw.reindex(names, axis=axis)
    return draw.to_numpy(na_value=np.nan) if draw.isna().any(axis=None) else draw.to_numpy()
