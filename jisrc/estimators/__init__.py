"""scikit-learn estimators for rows with missing entries. They take and give the user's units.

Names are imported on first use, so that a command loads only what it runs.
"""

from typing import TYPE_CHECKING

from jisrc import _lazily

if TYPE_CHECKING:
    from jisrc.estimators.classifier import ISRCClassifier as ISRCClassifier
    from jisrc.estimators.classifier_cv import ISRCClassifierCV as ISRCClassifierCV
    from jisrc.estimators.clustering import LowRankClustering as LowRankClustering
    from jisrc.estimators.coder import SparseCoder as SparseCoder
    from jisrc.estimators.completion import MatrixCompletion as MatrixCompletion
    from jisrc.estimators.dictionary import DictionaryLearning as DictionaryLearning
    from jisrc.estimators.imputer import ISRCImputer as ISRCImputer
    from jisrc.estimators.migration import migrate as migrate
    from jisrc.estimators.nmf import NMF as NMF
    from jisrc.estimators.predicting import Explanation as Explanation
    from jisrc.estimators.robust_pca import RobustPCA as RobustPCA
    from jisrc.estimators.saving import load as load
    from jisrc.estimators.saving import save as save
    from jisrc.estimators.sketches import CUR as CUR
    from jisrc.estimators.sketches import Nystroem as Nystroem
    from jisrc.estimators.sketches import TruncatedSVD as TruncatedSVD
    from jisrc.estimators.sweeps import sweep as sweep

__all__, __getattr__, __dir__ = _lazily(
    __name__,
    {
        "classifier": "ISRCClassifier",
        "classifier_cv": "ISRCClassifierCV",
        "clustering": "LowRankClustering",
        "coder": "SparseCoder",
        "completion": "MatrixCompletion",
        "dictionary": "DictionaryLearning",
        "imputer": "ISRCImputer",
        "migration": "migrate",
        "nmf": "NMF",
        "predicting": "Explanation",
        "robust_pca": "RobustPCA",
        "saving": "load save",
        "sketches": "CUR Nystroem TruncatedSVD",
        "sweeps": "sweep",
    },
)
