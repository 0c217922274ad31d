"""The parameters that the public calls share: their types, their checks and their text."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from jisrc.core.arrays import Array, Scalar, check_count, check_number, is_traced
from jisrc.core.docstrings import SharedText
from jisrc.core.settings import default_settings

Data: TypeAlias = Array | Sequence
Mask: TypeAlias = Data | None
Seed: TypeAlias = int | np.random.Generator | None
Function = TypeVar("Function", bound=Callable)


def public(function: Function) -> Function:
    """Fill in a public call's docstring, and let it run under any of the caller's JAX settings."""
    return documented(default_settings()(function))


def as_float(name: str, value: Scalar, *, or_zero: bool = False) -> Scalar:
    """Check that `value` is one positive number, and return it as a float.

    An integer in its place would make JAX compile the method again.

    >>> as_float("alpha", 2)
    2.0
    """
    check_number(name, value, or_zero=or_zero)
    return value * 1.0 if is_traced(value) else float(value)


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def check_limits(tol: Scalar, max_steps: int) -> None:
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)


documented = SharedText(
    matrix="""
    matrix : array of shape (n_rows, n_columns)
        The data, with NaN for each missing entry.
    """,
    dense_or_sparse="""
    matrix : array or SciPy sparse matrix of shape (n_rows, n_columns)
        A dense matrix has NaN for each missing entry. A sparse one stores just the observed
        entries, zeros included, and takes no `mask`.
    """,
    rows="""
    rows : array of shape (n_rows, n_features)
        The data, with NaN for each missing entry.
    """,
    mask="""
    mask : boolean array of the shape of the data or of one row, default=None
        True where an entry is observed. By default every entry that is not NaN is observed.
    """,
    atoms="""
    atoms : array of shape (n_rows, n_features), default=None
        The rows with their holes filled, through which the rows are written. By default each hole
        gets its column's mean.
    """,
    rank="""
    rank : int
        The rank of the answer.
    """,
    alpha="""
    alpha : float
        The weight of the nuclear norm. A larger one gives a lower rank.
    """,
    max_steps="""
    max_steps : int, default=5000
        The most steps to take.
    """,
    admm_tol="""
    tol : float, default=1e-6
        Stop when the relative primal and dual residuals of ADMM are this small.
    """,
    fista_tol="""
    tol : float, default=1e-5
        Stop when the residual of the optimality condition is this small, relative to the gradient.
    """,
    seed="""
    seed : int, numpy.random.Generator or None, default=0
        The seed of all random choices.
    """,
    selection="""
    selection : {"pivoted", "leverage", "uniform"}, default="pivoted"
        "pivoted" takes each time the one that lowers the error most, and is not random. "leverage"
        samples in proportion to the leverage scores at half as high a rank. "uniform" gives all the
        same chance.
    """,
    completed="""
    LowRank
        `matrix` is the fit at all entries, the missing ones included.
    """,
    planted="""
    Hide 40% of a matrix of rank 3.

    >>> rng = np.random.default_rng(0)
    >>> truth = rng.random((90, 3)) @ rng.random((3, 120))
    >>> matrix = np.where(rng.random(truth.shape) < 0.6, truth, np.nan)
    """,
    corrupted="""
    Add gross errors to 2% of a matrix of rank 3.

    >>> rng = np.random.default_rng(0)
    >>> truth = rng.random((90, 3)) @ rng.random((3, 120))
    >>> errors = 10.0 * (rng.random(truth.shape) < 0.02)
    """,
    subspaces="""
    Draw 30 rows from each of three subspaces of dimension 3.

    >>> rng = np.random.default_rng(0)
    >>> rows = np.vstack(rng.normal(size=(3, 30, 3)) @ rng.normal(size=(3, 3, 120)))
    """,
    full="""
    >>> rng = np.random.default_rng(0)
    >>> matrix = rng.random((90, 3)) @ rng.random((3, 120))
    """,
)
