"""A fitted model in the column kernel: several ridge fits, and what turns them into an answer."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import RidgeCV

from jisrc.core.compilation import small_lapack
from jisrc.core.observed import Observed
from jisrc.features.encoding import Encoder
from jisrc.features.preprocessing import Preprocessed
from jisrc.imputation.cells.filler import CellFiller, filler_of
from jisrc.imputation.filling import default_config
from jisrc.imputation.model import Imputer, ImputerConfig
from jisrc.imputation.training import prepare_rows
from jisrc.kernels.coder import Limits
from jisrc.kernels.columns.components import Components
from jisrc.kernels.columns.evidence import Examples, summary
from jisrc.kernels.columns.features import Features
from jisrc.kernels.columns.kernel import ColumnKernel, Expansion
from jisrc.kernels.columns.ramps import Ramps
from jisrc.kernels.columns.ridge import Basis
from jisrc.kernels.strata import Strata
from jisrc.prediction.class_head import ClassHead
from jisrc.prediction.model import Prediction
from jisrc.prediction.number_head import NumberHead
from jisrc.validation.calibration import ClassCalibration, NumberCalibration, Opinions

# A column's importance is measured on so many training rows.
IMPORTANCE_ROWS = 256


class RidgeFit(NamedTuple):
    """One kernel's `Expansion`, with its landmarks as positions among the training rows.

    Attributes
    ----------
    coder : ColumnKernel
        The kernel, with a weight for each feature.
    landmarks, local, linear, constant : arrays
        The function that its ridge codes give.
    """

    coder: ColumnKernel
    landmarks: np.ndarray
    local: np.ndarray
    linear: np.ndarray
    constant: np.ndarray

    @property
    def settings(self) -> dict[str, float]:
        """Its "tau", and the mean weights "gamma" and "additive" of the kernel's two terms."""
        return summary(self.coder)


def opinions_of(
    free: list[Expansion], tied: Expansion, features: Features, n_targets: int
) -> Opinions:
    """From expansions on the device. The tied one has the logistic fit's after the ridge fit's."""
    mean = np.mean([each(features)[:, :n_targets] for each in free], axis=0, dtype=float)
    both, doubts = tied(features).astype(float), [each.kernel for each in (*free, tied)]
    doubt = np.mean(
        [ColumnKernel(*map(np.asarray, kernel)).doubt(features) for kernel in doubts],
        axis=0,
        dtype=float,
    )
    return Opinions(mean, both[:, :n_targets], both[:, n_targets : 2 * n_targets], doubt)


@dataclasses.dataclass(frozen=True, eq=False)
class ColumnPredictor(Preprocessed):
    """It has the methods of `Predictor`. Its training rows hold their columns' means in the holes.

    Attributes:
        mask: Which entries of the training rows are observed.
        weights: Those of the training rows, as in `Examples`.
        columns: The table's column that each entry comes from.
        members: The fits with free weights, and last the one with tied weights.
    """

    mask: np.ndarray
    weights: np.ndarray
    columns: np.ndarray
    embedding: Ramps | Components
    members: tuple[RidgeFit, ...]
    calibration: ClassCalibration | NumberCalibration
    head: ClassHead | NumberHead

    @property
    def strata(self) -> Strata:
        return self.head.strata

    @property
    def shrinkage(self) -> float:
        """That of the Gaussian which fills a table's holes."""
        return self.embedding.conditional.shrinkage if isinstance(self.embedding, Ramps) else 0.0

    @functools.cached_property
    def imputer_config(self) -> ImputerConfig:
        return default_config(self._training)

    @property
    def _training(self) -> Observed:
        return Observed(self.scaled * self.mask, self.mask)

    @functools.cached_property
    def _expansions(self) -> list[Expansion]:
        positions = np.unique(np.concatenate([member.landmarks for member in self.members]))
        features = self.embedding.embed(self._training.take(positions))
        return [
            Expansion(
                kernel, features.take(np.searchsorted(positions, landmarks)), *rest
            ).on_device()
            for kernel, landmarks, *rest in self.members
        ]

    def _scores(self, features: Features, masks: np.ndarray | None = None) -> np.ndarray:
        """Without the rows' `masks`, the sizes of a number's errors mean nothing."""
        *free, tied = self._expansions
        opinions = opinions_of(free, tied, features, len(self.members[0].constant))
        if isinstance(self.calibration, NumberCalibration) and masks is not None:
            opinions = opinions._replace(
                doubt=self.embedding.variance(masks, self.calibration.slopes)
            )
        return self.calibration.scores(opinions)

    @small_lapack()
    def predict(self, samples: Observed, limits: Limits, coded: bool = False) -> Prediction:
        """The prediction for `samples` in the user's units. It has codes only if `coded`."""
        scaled = self.preprocessor.apply(samples)
        features, mask = self.embedding.embed(scaled), np.asarray(scaled.mask)
        informed = np.asarray(mask.any(axis=1))
        outputs = self.head.outputs(self._scores(features, mask), informed)
        codes = np.zeros((len(mask), 0))
        if coded:
            basis, examples, factor = self._coder
            codes = basis.codes(examples, features, factor) * informed[:, None]
        return Prediction(outputs, codes, np.zeros(len(mask)), mask)

    @functools.cached_property
    def _coder(self) -> tuple[Basis, Examples, np.ndarray]:
        """The first member's system, which a prediction alone does not need."""
        features, member = self.embedding.embed(self._training), self.members[0]
        examples = Examples(features, np.zeros((len(self.mask), 1), np.float32), self.weights)
        basis = Basis(member.coder, features.take(member.landmarks), member.landmarks)
        return basis, examples, basis.systems(examples, ())[0].factor()

    @functools.cached_property
    def _imputer(self) -> Imputer:
        training = prepare_rows(
            Observed(self.rows * self.mask, self.mask), self.columns, for_filling=True
        )
        filled = training.warp.bound(training.filled, training.warped.values)
        return Imputer.of(filled, self.imputer_config, warp=training.warp)

    def cell_filler(self, encoder: Encoder) -> CellFiller | None:
        """What fills a table's holes, given the `encoder` of its features. Dense rows have none."""
        if "_filler" not in vars(self):
            table = isinstance(self.embedding, Ramps) and not encoder.schema.is_assay
            rows = Observed(self.rows * self.mask, self.mask)
            vars(self)["_filler"] = filler_of(encoder, rows) if table else None
        return vars(self)["_filler"]

    def estimate(self, samples: Observed, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """All entries as an imputer sees them, in the user's units, and each sample's gap."""
        return self._imputer.estimate(samples, limits)

    @functools.cached_property
    def importances(self) -> np.ndarray:
        """For each entry, how far the scores move if its column comes from another row.

        For dense rows it is the size of that move in the best linear fit to the scores.
        """
        generator, embedding = np.random.default_rng(0), self.embedding
        count = IMPORTANCE_ROWS * (4 if isinstance(embedding, Components) else 1)
        rows = self._training.take(generator.permutation(len(self.mask))[:count])
        features = embedding.embed(rows)
        scores = self._centred_scores(features)
        if isinstance(embedding, Components):
            sizes = np.linalg.norm(embedding.factors, axis=1)
            coordinates = features.means[:, : len(sizes)] * sizes / embedding.scales
            fit = RidgeCV(len(scores) * sizes[0] ** 2 * np.logspace(-9, 0, 10)).fit(
                coordinates, scores
            )
            slopes = (embedding.factors.T / sizes) @ np.atleast_2d(fit.coef_).T
            return np.linalg.norm(slopes, axis=1) * self.scaled.std(axis=0) / embedding.spreads
        owners = np.full(features.means.shape[1], -1)
        known = np.r_[embedding.columns, embedding.columns[embedding.holed]]
        owners[: len(known)], moves = known, np.zeros(self.columns.max() + 1)
        for column in np.unique(known):
            swapped = Features(
                *(np.where(owners == column, np.roll(part, 1, 0), part) for part in features)
            )
            moves[column] = np.linalg.norm(self._centred_scores(swapped) - scores)
        return moves[self.columns]

    def _centred_scores(self, features: Features) -> Any:
        scores = self._scores(features)
        return (
            scores[:, :1]
            if isinstance(self.head, NumberHead)
            else scores - scores.mean(1, keepdims=True)
        )
