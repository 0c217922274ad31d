"""The text of the parameters that the classifying functions share."""

from jisrc.core.docstrings import SharedText
from jisrc.lasso import parameters

documented = SharedText(
    parameters.documented,
    labels="""
    labels : array of shape (n_atoms,)
        The label of each atom, all numbers or all text. Under a JAX transformation they must be
        numbers, and must not be traced.
    """,
    solve_options="""
    **options : dict
        Further keyword arguments of `solve`, such as `loss` and `tol`.
    """,
)
