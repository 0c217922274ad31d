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
    X="""
    X : array or DataFrame of shape (n_samples, n_features)
        The rows, with NaN or None for each missing entry. A pandas or polars frame may also hold
        text, categories, booleans, dates and durations.
    """,
    labels="""
    y : array of shape (n_samples,)
        The label of each row, or NaN or None if it has none.
    """,
    table="""
    kinds : dict or "continuous", default=None
        The kinds of some columns, by name or position. Those of the others are inferred. A kind is
        "continuous", "whole", "boolean", "tick", "category", "ordered", "date", "duration",
        "identifier" or "text", or a list of an ordered category's levels. Identifiers and text are
        left alone. "continuous" takes all columns as numbers, and rounds or bounds no fill.
    missing_values : scalar, list or dict, default=None
        Codes that mark a hole, such as -999 or "unknown". A dict has them by column. Such cells
        are filled like any other hole.
    """,
    class_weight="""
    class_weight : dict or "balanced", default=None
        A weight for each class, by which its probability is multiplied. "balanced" makes all
        classes equally likely beforehand, which finds more rows of a rare one.
    """,
    sample_weight="""
    sample_weight : array of shape (n_samples,), default=None
        How much each row counts. A row with weight 2 is as good as two copies of it.
    """,
    importances="""
    feature_importances_ : array of shape (n_features,)
        How far the predictions move if a column's values come from other rows, as fractions that
        add up to 1. For images and spectra they are only a rough guide.
    """,
    sources="""
    sources_ : array of shape (n_atoms,)
        The positions of the training rows that the model keeps.
    """,
    schema="""
    schema_ : Schema
        The kind of each column. `schema_.kinds` is a dict of their names.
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
        The number of stratified folds, or a scikit-learn splitter that makes them. The column
        kernel takes three times as many folds of a table with up to 600 rows.
    """,
    groups="""
    groups : array of shape (n_samples,), default=None
        A name for each row, such as its subject. Rows with the same name are held out together.
    """,
    validation="""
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
        Each feature's range, after any log, by which it is divided. It is NaN for a column that is
        left out.
    """,
)
