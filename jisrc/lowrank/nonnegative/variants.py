"""Each variant's model and first unknowns, from the settings that it takes by keyword."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jisrc.core.arrays import check_count, check_shape, is_traced, namespace
from jisrc.core.observed import Observed
from jisrc.lowrank.nonnegative.coordinates import Anls, Hals, Semi
from jisrc.lowrank.nonnegative.model import Elastic, Factors, Model, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.multiplicative import (
    Edges,
    Graph,
    Multiplicative,
    Orthogonal,
    Robust,
    Tied,
)
from jisrc.lowrank.nonnegative.structured import Mixing, Projective, Symmetric
from jisrc.lowrank.spectral import as_float

BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}
SOLVERS = ("auto", "hals", "anls", "mu")
# With under this share observed, filling the holes makes the steps of HALS too short.
FEWEST_FOR_HALS = 0.15
# Shrinkage helps HALS enough that it wins from this rank on, as ANLS costs the rank's square.
MOST_FOR_ANLS = 24
MOST_CONVEX_ROWS = 20_000


class Setup(NamedTuple):
    """The data, scaled to entries of about 1, and what every variant is given."""

    data: Weighted
    observed: Observed
    start: Factors
    restart: Callable[[Observed], Factors]
    penalties: tuple[Elastic, Elastic]
    beta: float
    shrinkage: Shrinkage | None
    lifting: bool

    def multiplicative(self, kind: type, degree: int = 1, extra: Any = None) -> Model:
        ridged = any(is_traced(each.l2) or each.l2 > 0 for each in self.penalties)
        degree = max(degree, 1 + (ridged or self.shrinkage is not None))
        rest = self.beta, degree, extra, self.shrinkage, self.lifting
        return kind(self.data, *self.penalties, *rest)

    def only_squares(self, name: str, penalties: bool = True) -> None:
        if self.beta != 2:
            raise ValueError(f"{name} is for the Frobenius loss alone")
        if not penalties and (is_traced(self.penalties) or np.any(self.penalties)):
            raise ValueError(f"{name} takes no alpha_W or alpha_H")

    def only_complete(self, name: str) -> None:
        self.only_squares(name, penalties=False)
        if self.data.weights is not None and not is_traced(self.data):
            raise ValueError(
                f"{name} builds its fit from the rows themselves, so it takes no NaN, mask or "
                "weights. Fill the holes first, or use the plain or the semi variant."
            )
        if self.shrinkage is not None:
            raise ValueError(f"{name} takes no shrinkage")


Built = tuple[Model, Factors]


def plain(setup: Setup, *, solver: str = "auto") -> Built:
    """With `alpha_W` or `alpha_H` and an `l1_ratio`, this is sparse NMF."""
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, got {solver!r}")
    if solver == "auto":
        scant = not is_traced(setup.data) and setup.data.weigh(np.ones(1)).mean() < FEWEST_FOR_HALS
        scant &= setup.shrinkage is None or len(setup.start.codes) <= MOST_FOR_ANLS
        solver = "mu" if setup.beta != 2 else "anls" if scant else "hals"
    if solver == "mu":
        return setup.multiplicative(Multiplicative), setup.start
    setup.only_squares(f"the solver {solver}")
    kind = Hals if solver == "hals" else Anls
    return kind(setup.data, *setup.penalties, setup.shrinkage), setup.start


def semi(setup: Setup) -> Built:
    setup.only_squares("semi-NMF")
    return Semi(setup.data, *setup.penalties, setup.shrinkage), setup.start


def robust(setup: Setup) -> Built:
    setup.only_squares("robust NMF")
    # A wild row must not get a component of its own at the start.
    values, xp = setup.observed.values, namespace(setup.observed)
    sizes = xp.sqrt(xp.mean(values**2, axis=1, keepdims=True)) + 1e-6
    codes, atoms = setup.restart(setup.observed._replace(values=values / sizes))
    if setup.shrinkage is not None:
        # The loss has the curvature of the squares over the norm of a row's residual.
        norms = xp.linalg.norm(setup.observed.centred().values, axis=1)
        shrinkage = setup.shrinkage._replace(curvature=1 / (norms.mean() + 1e-3))
        setup = setup._replace(shrinkage=shrinkage)
    return setup.multiplicative(Robust), Factors(codes * sizes.T, atoms)


def graph(
    setup: Setup, *, strength: Any = 1.0, n_neighbors: int = 5, affinity: Any = None
) -> Built:
    """`affinity` is a matrix of weights between the rows; by default 1 between near neighbours."""
    rows, count = setup.observed, len(setup.observed.mask)
    room = 0
    if affinity is None:
        from sklearn.neighbors import kneighbors_graph

        check_count("n_neighbors", n_neighbors)
        metric = "euclidean" if rows.mask.all() else "nan_euclidean"
        near = kneighbors_graph(rows.fill(np.nan), min(n_neighbors, count - 1), metric=metric)
        affinity = near.maximum(near.T)
        # Other holes give other neighbours. Padded to one length, they share a compiled program.
        room = 0 if setup.shrinkage is None else 2 * near.nnz
    edges = sparse.coo_array(affinity)
    if edges.shape != (count, count) or not (np.isfinite(edges.data) & (edges.data >= 0)).all():
        raise ValueError(f"affinity must be a non-negative {count} × {count} matrix")
    edges = (edges + edges.T).tocoo()
    # So that the term weighs about as much as the data's, whatever the shape.
    strength = as_float("strength", strength) * rows.mask.shape[1] / (20 * len(setup.start.codes))
    parts, spare = (edges.row, edges.col, edges.data), (0, max(room - edges.nnz, 0))
    starts, ends, weights = (np.pad(part, spare) for part in parts)
    return setup.multiplicative(Graph, 2, Edges(starts, ends, strength * weights)), setup.start


def orthogonal(setup: Setup, *, strength: Any = 1.0) -> Built:
    (codes, atoms), weight = setup.start, as_float("strength", strength) * setup.data.values.size
    norms = namespace(codes).linalg.norm(codes, axis=1, keepdims=True)
    model = setup.multiplicative(Orthogonal, 4, weight / len(codes))
    return model, Factors(codes / norms, atoms * norms)


def constrained(setup: Setup, *, labels: Any = None) -> Built:
    """Rows with the same label get the same code. The label −1 ties a row to no other."""
    (codes, atoms), count = setup.start, len(setup.observed.mask)
    if labels is None:
        raise ValueError("the constrained variant needs labels, with -1 for rows that have none")
    labels = np.asarray(labels)
    check_shape("labels", labels, [(count,)], f"there are {count} rows")
    free = np.asarray(labels.astype(object) == -1) | (labels.astype(str) == "-1")
    _, first, kinds = np.unique(labels.astype(str), return_index=True, return_inverse=True)
    ties = np.where(free, np.arange(count), first[kinds])
    return setup.multiplicative(Tied, 1, ties), Factors(codes[:, ties], atoms)


def projective(setup: Setup) -> Built:
    setup.only_complete("projective NMF")
    atoms = setup.start.atoms
    atoms = atoms / namespace(atoms).linalg.norm(atoms, axis=1, keepdims=True) / 2
    return Projective(setup.data), setup.start._replace(atoms=atoms)


def _mixing(setup: Setup, opposed: Any) -> Built:
    codes = setup.start.codes
    codes = codes / codes.sum(axis=0).mean()
    mix = codes**2 / (codes**2).sum(axis=1, keepdims=True)
    return Mixing(setup.data, opposed), Factors(codes, mix)


def concept(setup: Setup) -> Built:
    setup.only_complete("concept factorisation")
    return _mixing(setup, None)


def convex(setup: Setup) -> Built:
    setup.only_complete("convex NMF")
    if len(values := setup.data.values) > MOST_CONVEX_ROWS:
        raise ValueError(
            f"convex NMF keeps all pairs of rows, and takes {MOST_CONVEX_ROWS:,} at most"
        )
    return _mixing(setup, (-values @ values.T).clip(min=0))


def symmetric(setup: Setup, *, weighted: bool = False) -> Built:
    """With `weighted`, a symmetric core stands between the two factors."""
    setup.only_squares("symmetric NMF", penalties=False)
    values, weights = setup.data
    if values.shape != values.T.shape:
        raise ValueError(f"symmetric NMF needs a square matrix, got the shape {values.shape}")
    seen = setup.data.weigh(values * 0 + 1)
    if not is_traced(values) and (abs(values - values.T) * seen * seen.T > 1e-4).any():
        raise ValueError("symmetric NMF needs a symmetric matrix")
    # An entry that is observed on one side is known on both.
    both = seen + seen.T
    values = (seen * values + seen.T * values.T) / (both + (both == 0))
    codes = (setup.start.codes + setup.start.atoms) / 2
    core = np.eye(len(codes)) + 0.1 * weighted
    data = Weighted(values, None if weights is None else both / 2)
    return Symmetric(data, bool(weighted), setup.shrinkage), Factors(codes, core)


_WITH_HOLES: list[Any] = [plain, semi, robust, graph, orthogonal, constrained, symmetric]
VARIANTS: dict[str, Callable[..., Built]] = {
    variant.__name__: variant for variant in [*_WITH_HOLES, projective, concept, convex]
}
SIGNED = ("semi", "convex")
