"""Classifying, beside the largest class; and the classifiers' fills, beside the column means."""

import functools

from experiments.benchmarks.defaults.cases import fill_score, label_score
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV
from jisrc.imputation.filling import REPAIRS
from jisrc.prediction.prototypes import PROTOTYPES

OPTIONS = [
    *({"loss": loss} for loss in ("absolute", "huber")),
    {"penalty": "l2"},
    {"metric": "whitened"},
    {"kernel": "rbf"},
    {"kernel": "rbf", "n_landmarks": 30},
    {"coder": "omp"},
    *({"decision": rule} for rule in ("sum", "ratio")),
    *({"atoms": kind} for kind in PROTOTYPES),
    *({"repair": kind} for kind in REPAIRS if kind != "gaussian"),
]


def labels(kind, case, **settings):
    model = kind(**settings).fit(case.train.holed, case.train.labels)
    return label_score(case, model.predict(case.test.holed))


def fills(case, **settings):
    model = ISRCClassifier(**settings).fit(case.train.holed, case.train.labels)
    return fill_score(case, case.test, model.complete(case.test.holed))


def title(settings):
    return " ".join(f"{name}={value}" for name, value in settings.items())


JOBS = {
    "ISRCClassifierCV": functools.partial(labels, ISRCClassifierCV),
    "ISRCClassifier": functools.partial(labels, ISRCClassifier),
    "ISRCClassifier complete": fills,
    **{
        f"ISRCClassifier {title(settings)}": functools.partial(labels, ISRCClassifier, **settings)
        for settings in OPTIONS
    },
}
