"""Report how the iterative fit of an estimator ended."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from jisrc.dictionary.spca import Components
from jisrc.estimators.base import RowReader
from jisrc.lowrank.results import Factorisation, LowRank, Status


class IterativeEstimator(RowReader):
    """An estimator whose `fit` may run one of the iterative methods."""

    def _note_status(self, status: Status | LowRank | Factorisation | Components) -> None:
        """Set `n_iter_` and `converged_` from a result, and warn if it did not converge."""
        self.n_iter_, self.converged_ = int(status.steps), bool(status.converged)
        if not self.converged_:
            message = f"{type(self).__name__} did not converge in {status.steps} steps: "
            message += f"the {status.criterion} is {status.gap:.3g}."
            warnings.warn(f"{message} Raise max_iter or tol.", ConvergenceWarning, stacklevel=3)
