"""The text of the parameters that `solve` shares with the functions that are built on it."""

from jisrc.core.docstrings import SharedText

documented = SharedText(
    dictionary="""
    dictionary : array of shape (n_atoms, n_features), or Dictionary
        The atoms as rows, or what `prepare` made of them. They must be complete, and need no unit
        norm.
    """,
    samples="""
    samples : array of shape (n_samples, n_features) or (n_features,)
        NaN marks a missing entry.
    mask : boolean array of the shape of `samples` or of one sample, default=None
        True where an entry is observed. By default every entry that is not NaN is observed.
    """,
)
