"""The text of the parameters and attributes that many estimators share."""

from jisrc.core.docstrings import SharedText

documented = SharedText(
    X="""
    X : array or DataFrame of shape (n_samples, n_features)
        The rows, with NaN for each missing entry.
    """,
    unused_y="""
    y : object, default=None
        Not used. It is there so that the estimator fits into a scikit-learn pipeline.
    """,
    random_state="""
    random_state : int, RandomState or None, default=0
        The seed of all random choices. With an integer, each fit gives the same result.
    """,
    features_in="""
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : array of shape (n_features_in_,)
        The names of those features, if `X` had column names.
    """,
)
