"""What people fill tables with. Each takes a frame of floats and categories, and gives it filled.

miceforest and HyperImpute are imported when they are called. HyperImpute is not in the `bench`
extra, as it needs PyTorch and older releases of scikit-learn and pandas.
"""

from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from experiments.benchmarks.tables.holes import categories, mean_fill


def forest_fill(table):
    """missForest: three rounds of a forest for each column, in the settings of the R package."""
    filled, levels = mean_fill(table), categories(table)
    for name in 3 * list(table.columns[table.isna().any()]):
        model = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=3)
        if name in levels:
            model = RandomForestClassifier()
        model.set_params(n_estimators=100, n_jobs=-1, random_state=0)
        holes = table[name].isna().to_numpy()
        others = pd.get_dummies(filled.drop(columns=name)).to_numpy(np.float32)
        model.fit(others[~holes], filled[name][~holes])
        # The threads of a prediction would add up the trees in an order that varies.
        filled.loc[holes, name] = model.set_params(n_jobs=1).predict(others[holes])
    return filled


def coded(table):
    """The table with plain column names, and each level as its number."""
    columns = (
        column.cat.codes.where(column.notna()) if column.dtype == "category" else column
        for _, column in table.items()
    )
    return pd.DataFrame({f"x{i}": column.to_numpy(float) for i, column in enumerate(columns)})


def decoded(numbers, table):
    """The inverse of `coded`. A number between two levels becomes the nearer one."""
    filled = pd.DataFrame(np.asarray(numbers, float), table.index, table.columns)
    for name in categories(table):
        levels = table[name].cat.categories
        codes = filled[name].round().clip(0, len(levels) - 1).astype(int)
        filled[name] = pd.Categorical.from_codes(codes, levels)
    return filled


def mice_draws(table, count=1, seed=0, **options):
    """So many tables from miceforest, after three rounds of chained equations."""
    import miceforest

    numbers = coded(table)
    levels = numbers.columns[table.columns.isin(categories(table))]
    numbers = numbers.astype(dict.fromkeys(levels, "category"))

    def fitted(strategy):
        strategies = {name: strategy if name in levels else "normal" for name in numbers}
        kernel = miceforest.ImputationKernel(
            numbers, count, mean_match_strategy=strategies, random_state=seed, **options
        )
        kernel.mice(3)
        return kernel

    # miceforest 6.0.5 passes by position what this private method of LightGBM 4.7 takes by name.
    predict = getattr(lightgbm.Booster, method := "_Booster__inner_predict")
    with mock.patch.object(
        lightgbm.Booster, method, lambda self, data_idx: predict(self, data_idx=data_idx)
    ):
        try:
            kernel = fitted("normal")
        except ValueError:
            # A level that is certain has infinite log odds, which only the default cannot match.
            kernel = fitted("fast")
    return [decoded(kernel.complete_data(index), table) for index in range(count)]


def iterative(table):
    """`IterativeImputer` at its defaults, on standardised numbers and one-hot categories."""
    levels, parts = categories(table), {}
    for name, column in table.items():
        if name in levels:
            parts[name] = pd.get_dummies(column, dtype=float).where(column.notna(), axis=0)
        else:
            parts[name] = ((column - column.mean()) / (column.std() or 1)).to_frame()
    numbers = IterativeImputer(random_state=0).fit_transform(np.hstack(list(parts.values())))
    ends = np.cumsum([part.shape[1] for part in parts.values()])
    columns = [
        part.argmax(axis=1)
        if name in levels
        else table[name].mean() + table[name].std() * part[:, 0]
        for name, part in zip(table, np.split(numbers, ends[:-1], axis=1), strict=True)
    ]
    return decoded(np.column_stack(columns), table)


def hyperimpute(table):
    """HyperImpute at its defaults, but for the count of values up to which it sees a category.

    That count is raised to take in each category of up to 20 levels. A hole counts as a value.
    """
    from hyperimpute.plugins.imputers import Imputers

    counts = table[categories(table)].nunique()
    threshold = max([5, *(counts[counts <= 20] + 2)])
    imputer = Imputers().get("hyperimpute", class_threshold=threshold)
    return decoded(imputer.fit_transform(coded(table)), table)


FILLERS = {
    "missForest": forest_fill,
    # By default miceforest draws by predictive mean matching. Without that it gives predictions.
    "miceforest": lambda table: mice_draws(table)[0],
    "miceforest-mean": lambda table: mice_draws(table, mean_match_candidates=0)[0],
    "IterativeImputer": iterative,
    "HyperImpute": hyperimpute,
    "means": mean_fill,
}
