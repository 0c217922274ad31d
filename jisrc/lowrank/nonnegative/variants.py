"""Each variant's model and first unknowns, from the settings that it takes by keyword."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jisrc.core.arrays import Array, Scalar, check_count, check_shape, is_traced, namespace
from jisrc.core.derivatives import require_concrete
from jisrc.core.observed import Observed
from jisrc.lowrank.nonnegative import multiplicative
from jisrc.lowrank.nonnegative.least_squares import Anls, Hals, Semi
from jisrc.lowrank.nonnegative.model import ElasticNet, Factors, Model, Shrinkage, Weighted
from jisrc.lowrank.parameters import Data, as_float, check_choice

SOLVERS = ("auto", "hals", "anls", "mu")
# Both are rules of thumb. With under this fraction observed, filling the holes makes the steps of
# HALS too short. With shrinkage it still wins above this rank, as ANLS costs the rank's square.
FEWEST_FOR_HALS, MOST_FOR_ANLS = 0.15, 24
# Convex NMF keeps a Gram matrix, which takes 3.2 GB for so many rows.
MOST_ROWS = 20_000


class Setup(NamedTuple):
    """The data, scaled to entries of about 1, and what every variant is given."""

    data: Weighted
    start: Factors
    initialise: Callable[[Observed], Factors]
    on_codes: ElasticNet
    on_atoms: ElasticNet
    beta: float
    shrinkage: Shrinkage | None
    lifting: bool

    def model(self, kind: type[Model], **fields: Any) -> Model:
        return kind(self.data, self.on_codes, self.on_atoms, self.shrinkage, **fields)

    def multiplicative(self, kind: type[Model], degree: int = 1, **fields: Any) -> Model:
        ridges = self.on_codes.l2, self.on_atoms.l2
        degree = max(degree, 1 + (self.shrinkage is not None or is_traced(ridges) or any(ridges)))
        return self.model(kind, beta=self.beta, degree=degree, lifting=self.lifting, **fields)


Built = tuple[Model, Factors]


def plain(setup: Setup, *, solver: str = "auto") -> Built:
    """With `alpha_W` or `alpha_H` and an `l1_ratio`, this is sparse NMF."""
    check_choice("solver", solver, SOLVERS)
    if solver == "auto":
        weights = setup.data.weights
        few = isinstance(weights, np.ndarray) and weights.mean(dtype=float) < FEWEST_FOR_HALS
        few &= setup.shrinkage is None or len(setup.start.codes) <= MOST_FOR_ANLS
        solver = "mu" if setup.beta != 2 else "anls" if few else "hals"
    if solver == "mu":
        return setup.multiplicative(multiplicative.Multiplicative), setup.start
    if setup.beta != 2:
        raise ValueError(f"the solver {solver} is for the Frobenius loss alone")
    return setup.model(Hals if solver == "hals" else Anls), setup.start


def semi(setup: Setup) -> Built:
    return setup.model(Semi), setup.start


def robust(setup: Setup) -> Built:
    # An outlying row must not get a component of its own at the start.
    rows, xp = setup.data.observed(), namespace(setup.data)
    sizes = xp.sqrt(xp.mean(rows.values**2, axis=1, keepdims=True)) + 1e-6
    codes, atoms = setup.initialise(Observed(rows.values / sizes, rows.mask))
    if setup.shrinkage is not None:
        # The loss has the curvature of the squares over the norm of a row's residual.
        norms = xp.linalg.norm(rows.centred().values, axis=1)
        shrinkage = setup.shrinkage._replace(curvature=1 / (norms.mean() + 1e-3))
        setup = setup._replace(shrinkage=shrinkage)
    return setup.multiplicative(multiplicative.Robust), Factors(codes * sizes.T, atoms)


def graph(
    setup: Setup, *, strength: Scalar = 1.0, n_neighbors: int = 5, affinity: Data | None = None
) -> Built:
    """`affinity` is a matrix of weights between the rows; by default 1 between near neighbours."""
    rows, (count, width), room = setup.data.observed(), setup.data.values.shape, 0
    if affinity is None:
        from sklearn.neighbors import kneighbors_graph

        require_concrete("Graph NMF without an affinity", rows)
        check_count("n_neighbors", n_neighbors)
        metric = "euclidean" if rows.mask.all() else "nan_euclidean"
        near = kneighbors_graph(rows.fill(np.nan), min(n_neighbors, count - 1), metric=metric)
        # Other holes give other neighbours. Padded to one length, they share a compiled program.
        affinity, room = near.maximum(near.T), 0 if setup.shrinkage is None else 2 * near.nnz
    matrix = sparse.coo_array(affinity)
    if matrix.shape != (count, count) or not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
        raise ValueError(f"affinity must be a non-negative {count} × {count} matrix")
    matrix = (matrix + matrix.T).tocoo()
    # This scale makes the term weigh about as much as the loss, whatever the shape.
    strength = as_float("strength", strength) * width / (20 * len(setup.start.codes))
    padding = 0, max(room - matrix.nnz, 0)
    starts, ends, weights = (np.pad(x, padding) for x in (matrix.row, matrix.col, matrix.data))
    edges = starts, ends, strength * weights
    return setup.multiplicative(multiplicative.Graph, 2, edges=edges), setup.start


def orthogonal(setup: Setup, *, strength: Scalar = 1.0) -> Built:
    (codes, atoms), weight = setup.start, as_float("strength", strength) * setup.data.values.size
    norms = namespace(codes).linalg.norm(codes, axis=1, keepdims=True)
    model = setup.multiplicative(multiplicative.Orthogonal, 4, weight=weight / len(codes))
    return model, Factors(codes / norms, atoms * norms)


def constrained(setup: Setup, *, labels: Data | None = None) -> Built:
    """Rows with the same label get the same code. The label −1 ties a row to no other."""
    (codes, atoms), count = setup.start, len(setup.data.values)
    if labels is None:
        raise ValueError("the constrained variant needs labels, with -1 for rows that have none")
    labels = np.asarray(labels)
    check_shape("labels", labels, [(count,)], f"there are {count} rows")
    free = np.asarray(labels.astype(object) == -1) | (labels.astype(str) == "-1")
    _, first, classes = np.unique(labels.astype(str), return_index=True, return_inverse=True)
    groups = np.where(free, np.arange(count), first[classes])
    model = setup.multiplicative(multiplicative.Constrained, groups=groups)
    return model, Factors(codes[:, groups], atoms)


def projective(setup: Setup) -> Built:
    codes, atoms = setup.start
    atoms = atoms / namespace(atoms).linalg.norm(atoms, axis=1, keepdims=True) / 2
    return setup.model(multiplicative.Projective), Factors(codes, atoms)


def concept(setup: Setup, negative_gram: Array | None = None) -> Built:
    """With `negative_gram`, which only `convex` gives, the data may have either sign."""
    codes = setup.start.codes / setup.start.codes.sum(axis=0).mean()
    mix = codes**2 / (codes**2).sum(axis=1, keepdims=True)
    return setup.model(multiplicative.Convex, negative_gram=negative_gram), Factors(codes, mix)


def convex(setup: Setup) -> Built:
    if len(values := setup.data.values) > MOST_ROWS:
        raise ValueError(f"convex NMF keeps all pairs of rows, and takes {MOST_ROWS:,} at most")
    return concept(setup, (-values @ values.T).clip(min=0))


def symmetric(setup: Setup, *, weighted: bool = False) -> Built:
    """With `weighted`, a symmetric core stands between the two factors."""
    values, weights = setup.data
    if values.shape != values.T.shape:
        raise ValueError(f"symmetric NMF needs a square matrix, got the shape {values.shape}")
    seen = setup.data.weigh(np.ones(values.shape, values.dtype))
    asymmetric = (namespace(values).abs(values - values.T) * seen * seen.T > 1e-4).any()
    if is_traced(asymmetric):
        # A trace cannot raise, so the fit fails instead.
        values = jnp.where(asymmetric, jnp.nan, values)
    elif asymmetric:
        raise ValueError("symmetric NMF needs a symmetric matrix")
    # An entry that is observed on one side is known on both.
    both = seen + seen.T
    values = (seen * values + seen.T * values.T) / (both + (both == 0))
    setup = setup._replace(data=Weighted(values, None if weights is None else both / 2))
    codes = (setup.start.codes + setup.start.atoms) / 2
    core = np.eye(len(codes)) + 0.1 * weighted
    return setup.model(multiplicative.Symmetric, free=bool(weighted)), Factors(codes, core)


_WITH_HOLES: list[Callable] = [plain, semi, robust, graph, orthogonal, constrained, symmetric]
VARIANTS: dict[str, Callable[..., Built]] = {
    variant.__name__: variant for variant in [*_WITH_HOLES, projective, concept, convex]
}
# The variants that take any β-divergence.
ANY_LOSS = ("plain", "graph", "orthogonal", "constrained")
# The variants that take data of either sign.
SIGNED = ("semi", "convex")
# The variants that take no holes.
COMPLETE = ("projective", "concept", "convex")
