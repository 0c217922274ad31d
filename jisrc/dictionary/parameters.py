"""The text that the docstrings of the dictionary learners share."""

from jisrc.core.docstrings import SharedText
from jisrc.recovery import parameters

documented = SharedText(
    parameters.documented,
    rows="""
    rows : array of shape (n_samples, n_features)
        The training rows. NaN marks a missing entry.
    """,
    mask="""
    mask : boolean array of the shape of `rows` or of one row, default=None
        True where an entry is observed. By default every entry that is not NaN is observed.
    """,
    problem="""
    Each row is a multiple of one of three atoms, and a fifth of the entries are missing.

    >>> generator = np.random.default_rng(0)
    >>> truth = np.kron(np.eye(3), np.ones(4) / 2)
    >>> rows = generator.normal(size=(120, 1)) * truth[np.arange(120) % 3]
    >>> rows[generator.random(rows.shape) < 0.2] = np.nan
    """,
    recovered="""
    >>> abs(truth @ atoms.T).max(axis=1).round(1)  # each true atom's cosine with the nearest
    array([1., 1., 1.])
    """,
)
