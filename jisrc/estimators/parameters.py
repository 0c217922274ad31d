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

# For the classifiers and the imputer.
documented_isrc = SharedText(
    documented,
    labels="""
    y : array of shape (n_samples,)
        The label of each row.
    """,
    limits="""
    tol : float, default=1e-05
        The relative duality gap at which a sample's code has converged.
    max_iter : int or None, default=None
        The most steps of the solver for one sample. With None the solver sets the limit. One
        `ConvergenceWarning` counts the samples that have not converged within it.
    """,
    rejection="""
    reject_below : float, default=0.0
        `predict` gives `reject_label` to a row whose highest probability is under this.
    reject_label : object, default=-1
        The label of a rejected row. It must not be one of the classes.
    """,
    cv="""
    cv : int or cross-validation splitter, default=5
        The number of stratified folds, or a scikit-learn splitter that makes them.
    """,
    validation="""
    groups : array of shape (n_samples,), default=None
        A name for each row, such as its subject. Rows with the same name are held out together.
    like : array or DataFrame of shape (n_examples, n_features), default=None
        Rows whose holes are like those of the rows to come. The validation then uses their masks
        in place of random ones. Only the places of their NaN are read.
    progress : callable, default=None
        It is called with the work that is done and the total.
    """,
    fitted="""
    self
        The fitted estimator.
    """,
    classes="""
    classes_ : array of shape (n_classes,)
        The distinct labels, sorted.
    """,
    ranges="""
    scale_ : array of shape (n_features,)
        Each feature's range, after any log, by which it is divided.
    """,
)
