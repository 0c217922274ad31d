"""scikit-learn estimators for rows with missing entries. They take and give the user's units."""

from jisrc.estimators.classifier import ISRCClassifier
from jisrc.estimators.classifier_cv import ISRCClassifierCV
from jisrc.estimators.imputer import ISRCImputer
from jisrc.estimators.predicting import Explanation
from jisrc.estimators.saving import load, save
from jisrc.estimators.sweeps import sweep

__all__ = [
    "Explanation",
    "ISRCClassifier",
    "ISRCClassifierCV",
    "ISRCImputer",
    "load",
    "save",
    "sweep",
]
