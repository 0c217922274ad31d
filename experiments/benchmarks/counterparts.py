"""What a user of other libraries would run in place of each call that `everything` times.

Coders loop over each sample's observed entries. Other methods without masks get the whole rows.
"""

import numpy as np
from pyrpca import rpca_pcp_ialm
from scipy.optimize import linprog
from sklearn import cluster, decomposition, impute, kernel_approximation, linear_model
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.extmath import randomized_svd

from experiments.benchmarks.planted import RANK


def each(code):
    """`code` gets the atoms as columns, a sample, and jisrc's default penalty for one entry."""

    def one(atoms, sample):
        columns, values = atoms.T[sample == sample], sample[sample == sample]
        return code(columns, values, np.abs(values @ columns).max() / (100 * len(values)))

    return lambda d: [one(d.atoms, sample) for sample in d.samples]


def regressor(kind, **settings):
    return each(lambda a, y, alpha: kind(alpha, fit_intercept=False, **settings).fit(a, y))


def basis_pursuit(columns, values, _):
    return linprog(np.ones(2 * columns.shape[1]), A_eq=np.hstack([columns, -columns]), b_eq=values)


def on_whole(model):
    return lambda d: model.fit(d.whole)


def classifier(model):
    return lambda d: make_pipeline(impute.KNNImputer(), model).fit(d.rows, d.labels).predict(d.rows)


def imputer(model):
    return lambda d: model.fit_transform(d.rows)


SEARCH = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [1e-3, 1e-2, 1e-1]})
LASSO = "`Lasso`", regressor(linear_model.Lasso)
LEARNER = "`MiniBatchDictionaryLearning`, complete rows"
NMF = "`NMF`, complete rows", on_whole(decomposition.NMF(RANK))
PCP = (
    "pyrpca, complete rows",
    lambda d: rpca_pcp_ialm(d.whole, max(d.whole.shape) ** -0.5, verbose=False),
)
COUNTERPARTS = {
    **dict.fromkeys(["lasso", "fista", "SparseCoder"], LASSO),
    **dict.fromkeys(["nmf", "NMF"], NMF),
    **dict.fromkeys(["pcp", "RobustPCA"], PCP),
    "nearest_neighbour": ("Masked distances", lambda d: nan_euclidean_distances(d.rows, d.whole)),
    "lars": ("`LassoLars`", regressor(linear_model.LassoLars)),
    "elastic_net": ("`ElasticNet`", regressor(linear_model.ElasticNet, l1_ratio=0.7)),
    "basis_pursuit": ("HiGHS", each(basis_pursuit)),
    "omp": (
        "`orthogonal_mp`",
        each(lambda a, y, _: linear_model.orthogonal_mp(a, y, n_nonzero_coefs=RANK)),
    ),
    "lasso_path": (
        "`lars_path`",
        each(lambda a, y, _: linear_model.lars_path(a, y, alpha_min=0.05 / len(y), method="lasso")),
    ),
    "online_learning": (
        LEARNER,
        on_whole(decomposition.MiniBatchDictionaryLearning(64)),
    ),
    "sparse_pca": (
        "`MiniBatchSparsePCA`, complete rows",
        on_whole(decomposition.MiniBatchSparsePCA(RANK)),
    ),
    "randomized_svd": ("`randomized_svd`", lambda d: randomized_svd(d.whole, RANK)),
    "nmf, Kullback-Leibler": (
        "`NMF`, complete rows",
        on_whole(decomposition.NMF(RANK, solver="mu", beta_loss=1)),
    ),
    "ISRCClassifier": ("`KNNImputer`, `SVC`", classifier(SVC())),
    "ISRCClassifierCV": ("`KNNImputer`, `SVC` with a grid search", classifier(SEARCH)),
    "ISRCImputer": ("`KNNImputer`", imputer(impute.KNNImputer())),
    "MatrixCompletion": ("`IterativeImputer`", imputer(impute.IterativeImputer())),
    "Nystroem": (
        "`Nystroem`",
        lambda d: kernel_approximation.Nystroem().fit_transform(d.whole),
    ),
    "LowRankClustering": (
        "`SpectralClustering`, complete rows",
        on_whole(cluster.SpectralClustering(RANK)),
    ),
    "TruncatedSVD": (
        "`TruncatedSVD`",
        lambda d: decomposition.TruncatedSVD(RANK).fit_transform(d.whole),
    ),
}
