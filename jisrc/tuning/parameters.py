"""The text of the parameters that the tuning functions share."""

from jisrc.core.docstrings import SharedText
from jisrc.lasso import parameters

documented = SharedText(
    parameters.documented,
    training="""
    rows : array of shape (n_rows, n_features)
        The complete training rows. The default τ suits rows of unit norm.
    labels : array of shape (n_rows,), default=None
        The label of each row, if there are classes.
    p : float or sequence of float, default=(0.1, 0.3, 0.5, 0.7)
        The probability that an entry of a held-out row is observed. Several values take turns.
    """,
    tau="""
    tau : float, default=1000.0
        The weight of the misfit against the code's L1 norm. The default suits rows of unit norm.
    """,
    solver="""
    solver : ADMM or PaperADMM, default=None
        The solver whose steps are unrolled. By default it is `ADMM()`.
    """,
    seed="""
    seed : int, default=0
        The seed of all random choices.
    """,
    progress="""
    progress : callable, default=None
        It is called with the work that is done and the total.
    """,
    learn_options="""
    **options : dict
        Further keyword arguments of `learn`, such as `iterations` and `optimizer`.
    """,
)
