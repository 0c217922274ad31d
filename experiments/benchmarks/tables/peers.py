"""What people use on such tables. Each takes a `Case`, and gives probabilities or numbers."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def answer(model, case, test):
    return model.predict_proba(test) if case.has_classes else model.predict(test)


def indicators(table):
    """Numbers, with an indicator for each level, and NaN in all of a hole's."""
    parts = [
        pd.get_dummies(column, dtype=float).where(column.notna(), axis=0)
        if column.dtype == "category"
        else column
        for _, column in table.items()
    ]
    return pd.concat(parts, axis=1).to_numpy(float)


def held_out(case, train):
    """A fifth of the training rows, for early stopping."""
    strata = case.targets if case.has_classes else None
    return train_test_split(train, case.targets, test_size=0.2, random_state=0, stratify=strata)


def boosted(case, stops_early=False):
    levels = list(case.train.select_dtypes("category"))
    train, test = (
        table.assign(**{name: table[name].cat.codes for name in levels})
        for table in (case.train, case.test)
    )
    kind = catboost.CatBoostClassifier if case.has_classes else catboost.CatBoostRegressor
    model = kind(verbose=0, cat_features=levels, allow_writing_files=False)
    if not stops_early:
        return answer(model.fit(train, case.targets), case, test)
    train, rest, targets, truth = held_out(case, train)
    model.fit(train, targets, eval_set=(rest, truth), early_stopping_rounds=50)
    return answer(model, case, test)


def light(case):
    """With a small step and early stopping, as its defaults overfit tables of this size."""
    kind = lightgbm.LGBMClassifier if case.has_classes else lightgbm.LGBMRegressor
    train, rest, targets, truth = held_out(case, case.train)
    model = kind(n_estimators=1000, learning_rate=0.05, verbose=-1)
    stop = lightgbm.early_stopping(30, verbose=False)
    return answer(
        model.fit(train, targets, eval_set=[(rest, truth)], callbacks=[stop]), case, case.test
    )


def forest(case):
    model = RandomForestRegressor(300, min_samples_leaf=3, max_features=0.4, random_state=0)
    if case.has_classes:
        model = RandomForestClassifier(300, min_samples_leaf=2, random_state=0)
    return answer(model.fit(indicators(case.train), case.targets), case, indicators(case.test))


def linear(case):
    last = RidgeCV(np.logspace(-1, 3, 9))
    if case.has_classes:
        last = LogisticRegressionCV(Cs=np.logspace(-3, 1, 7), scoring="neg_log_loss", max_iter=300)
    model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), last)
    return answer(model.fit(indicators(case.train), case.targets), case, indicators(case.test))


def trivial(case):
    """The classes' frequencies, or the mean."""
    if case.has_classes:
        return np.tile(np.bincount(case.targets) / len(case.targets), (len(case.test), 1))
    return np.full(len(case.test), case.targets.mean())


PEERS = {
    "CatBoost": boosted,
    "CatBoost, early stopping": lambda case: boosted(case, stops_early=True),
    "LightGBM": light,
    "Random forest": forest,
    "Linear model": linear,
    "Trivial": trivial,
}
