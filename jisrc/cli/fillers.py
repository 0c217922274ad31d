"""The ways in which the commands fill holes, behind one interface."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.estimators import ISRCImputer, MatrixCompletion
from jisrc.features.encoding import Encoder
from jisrc.features.kinds.categories import Ordered
from jisrc.features.scaling import standard_scores, varies
from jisrc.features.schema import Schema, Typed
from jisrc.files.source import Batch, Layout
from jisrc.validation.masks import holes_like

COVERAGE = 0.9


class Uncertainty(NamedTuple):
    """Of each fill, in arrays like the rows. They have NaN wherever there is no such figure."""

    low: np.ndarray
    high: np.ndarray
    probability: np.ndarray


class Errors(NamedTuple):
    """Each column's held-out error, or NaN, and that of its mean or its commonest level."""

    own: np.ndarray
    baseline: np.ndarray
    overall: float  # over the baseline's


class Filler:
    """It fills the `known` features, whose kinds the `schema` has, and leaves the others empty.

    Attributes:
        in_one_call: Whether a fill depends on the other rows, so that it needs them all at once.
        grouped: Whether it expects groups, so that rows with none are one group.
        errors: Those of the known features, if they were measured.
    """

    in_one_call = grouped = False
    errors: Errors | None = None

    def __init__(self, schema: Schema, known: np.ndarray, named: bool) -> None:
        self.schema, self.known, self.named = schema, known, named

    def estimate(self, rows: Typed, groups: Any) -> np.ndarray:
        """The `rows` with no holes."""
        raise NotImplementedError

    def fill(self, batch: Batch) -> np.ndarray:
        filled = batch.values.copy()
        if (chosen := self.needed(np.isnan(filled) & self.known)).any():
            filled[np.ix_(chosen, self.known)] = self.estimate(*self.arguments(batch, chosen))
        return filled

    def uncertainty(self, batch: Batch, filled: np.ndarray) -> Uncertainty:
        return Uncertainty(*np.full((3, *filled.shape), np.nan))

    def draws(self, batch: Batch, count: int, seed: int) -> Iterator[np.ndarray]:
        """So many completions. Where nothing varies, they are all alike."""
        return iter([self.fill(batch)] * count)

    def needed(self, holes: np.ndarray) -> np.ndarray:
        """Whether each row must be passed to the model, if these `holes` are to be filled."""
        return np.logical_or(holes.any(axis=1), self.in_one_call and holes.any())

    def arguments(self, batch: Batch, chosen: np.ndarray) -> tuple[Typed, Any]:
        """The `chosen` rows, and their groups if those matter."""
        rows = Typed(self.schema, batch.values[np.ix_(chosen, self.known)], self.named)
        grouped = self.in_one_call and (self.grouped or any(batch.groups))
        return rows, batch.groups if grouped else None


class ByPredictor(Filler):
    """A classifier or a regressor, which has no intervals for cells."""

    def __init__(self, model: Any, named: bool) -> None:
        super().__init__(model.schema_, np.ones(model.n_features_in_, bool), named)
        self.model = model

    def estimate(self, rows: Typed, groups: Any) -> np.ndarray:
        return self.model.complete(rows)


class ByImputer(Filler):
    def __init__(self, model: ISRCImputer, known: np.ndarray, layout: Layout) -> None:
        super().__init__(model.schema_, known, layout.named)
        self.model = model.set_output(transform="default").set_params(add_indicator=False)
        self.in_one_call, self.grouped = model.time is not None, layout.groups is not None

    def estimate(self, rows: Typed, groups: Any) -> np.ndarray:
        return self.model.transform(rows, groups=groups)

    def uncertainty(self, batch: Batch, filled: np.ndarray) -> Uncertainty:
        found, places = super().uncertainty(batch, filled), np.flatnonzero(self.known)
        holes = (np.isnan(batch.values) & ~np.isnan(filled))[:, places]
        levelled = self.schema.has_levels
        ordered = ~levelled | self.schema.where(Ordered)
        if (chosen := self.needed(holes & ordered)).any():
            rows, groups = self.arguments(batch, chosen)
            ends = self.model.interval(rows, COVERAGE, groups=groups)
            for array, end in zip(found[:2], ends, strict=True):
                array[np.ix_(chosen, places[ordered])] = end[:, ordered]
        for at in np.flatnonzero(levelled & holes.any(axis=0)).tolist():
            rows, groups = self.arguments(batch, chosen := self.needed(holes[:, [at]]))
            chances = self.model.probabilities(rows, at, groups=groups).to_numpy()
            levels = self.schema[at].nearest(np.nan_to_num(filled[chosen, places[at]], posinf=0))
            found.probability[chosen, places[at]] = chances[
                np.arange(len(chances)), levels.astype(int)
            ]
        return found

    def draws(self, batch: Batch, count: int, seed: int) -> Iterator[np.ndarray]:
        rows, groups = self.arguments(batch, chosen := self.needed(np.isnan(batch.values)))
        for draw in self.model.sample(rows, count, random_state=seed, groups=groups):
            filled = batch.values.copy()
            filled[np.ix_(chosen, self.known)] = draw
            yield filled


class ByMeans(Filler):
    """Each hole gets its column's typical value."""

    def __init__(self, encoder: Encoder, features: Observed, known: np.ndarray) -> None:
        super().__init__(encoder.schema, known, True)
        self.encoder, self.features = encoder, features

    def completed(self, values: np.ndarray) -> np.ndarray:
        """The estimates of all features of these rows."""
        return np.tile(self.features.column_means(), (len(values), 1))

    def estimate(self, rows: Typed, groups: Any) -> np.ndarray:
        return self.encoder.fill(rows.values, self.completed(rows.values))


class ByLowRank(ByMeans):
    """Matrix completion of the features."""

    def fit(self, seed: int) -> "ByLowRank":
        self.model = MatrixCompletion(random_state=seed).fit(self.features.fill(np.nan))
        self.errors = self.validate(seed)
        return self

    def completed(self, values: np.ndarray) -> np.ndarray:
        return self.model.transform(self.encoder.encode(values).fill(np.nan))

    def validate(self, seed: int) -> Errors | None:
        """Hide cells as the holes lie, and fill them. The overall error has one scale for all."""
        features, encoder = self.features, self.encoder
        if features.mask.all():
            return None
        shown = features.keep(holes_like(np.asarray(features.mask), np.random.default_rng(seed)))
        if not varies(shown):
            return None
        hidden = np.asarray(features.mask & ~shown.mask)
        fits = (
            MatrixCompletion(random_state=seed).fit_transform(shown.fill(np.nan)),
            np.tile(shown.column_means(), (len(hidden), 1)),
        )
        weights = hidden / standard_scores(features).spans
        own, plain = (np.linalg.norm(weights * (fit - features.values)) for fit in fits)
        truth = encoder.expected(np.asarray(features.values))
        cells = np.zeros(truth.shape, bool)
        cells[:, encoder.of_feature] = hidden
        levelled, counts = self.schema.has_levels, cells.sum(axis=0)

        def by_column(fit: np.ndarray) -> np.ndarray:
            misses = encoder.fill(np.full(truth.shape, np.nan), fit) - truth
            losses = np.where(cells, np.where(levelled, misses != 0, misses**2), 0).sum(axis=0)
            means = losses / np.where(counts, counts, np.nan)
            return np.where(levelled, means, np.sqrt(means))

        return Errors(
            by_column(fits[0]), by_column(fits[1]), float(own / plain) if plain else np.nan
        )
