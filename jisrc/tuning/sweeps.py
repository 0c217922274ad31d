"""Accuracy and completion error against the observed fraction p, over random splits and masks."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_count, check_number
from jisrc.core.batching import chunk_size, for_each_chunk, most_rows
from jisrc.core.checkpoint import Checkpoint
from jisrc.core.compilation import compiled, eagerly
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.observed import Observed, observe
from jisrc.features.scaling import estimated_norms
from jisrc.lasso.dictionary import complete_rows, prepare
from jisrc.lasso.solve import DEFAULT_TAU, choose_solver, pose
from jisrc.lasso.solver import Solver
from jisrc.prediction.classify import classify, nearest_atoms
from jisrc.prediction.labels import read_labels
from jisrc.tuning.parameters import documented
from jisrc.validation.masks import check_fractions
from jisrc.validation.splits import split_by_class

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("ISRC", "SRC", "NN")
SCORES = ["accuracy", "completion_error", "converged"]
FRACTIONS = tuple(tenths / 10 for tenths in range(1, 11))


@documented
def sweep(
    rows: Any,
    labels: Any,
    p: float | Sequence[float] = FRACTIONS,
    *,
    repeats: int = 10,
    tau: float = DEFAULT_TAU,
    methods: Sequence[str] = METHODS,
    train_share: float = 0.5,
    solver: Solver | None = None,
    paper_scaling: bool = False,
    seed: int = 0,
    progress: Callable[[int, int], Any] | None = None,
    checkpoint: str | os.PathLike | None = None,
) -> "pd.DataFrame":
    """Measure ISRC and its baselines as more and more entries of the test rows are hidden.

    This is the paper's experiment. Each repeat splits the rows at random. One compiled program runs
    every p and every repeat under `vmap`, a chunk at a time, in float32.

    Parameters
    ----------
    rows : array of shape (n_rows, n_features)
        Complete rows. Each is scaled to unit norm.
    labels : array of shape (n_rows,)
        The label of each row.
    p : float or sequence of float, default=(0.1, 0.2, ..., 1.0)
        The probabilities that an entry is observed. Within a repeat the masks are nested.
    repeats : int, default=10
        The number of random splits.
    $tau
    methods : sequence of str, default=("ISRC", "SRC", "NN")
        Some of `classify`, `zero_filled_src` and `nearest_neighbour`, under these names.
    train_share : float, default=0.5
        The fraction of each class that becomes atoms.
    solver : ADMM, PaperADMM or TwoBlockADMM, default=None
        A solver in place of the default one, as in `solve`.
    paper_scaling : bool, default=False
        Whether to scale a test row by its true norm, as the paper does. That looks at hidden
        entries, so by default the norm is estimated from the observed ones.
    $seed
    $progress
    checkpoint : str or path-like, default=None
        A file that keeps the finished chunks. The same call resumes from it.

    Returns
    -------
    DataFrame
        A row for each "method", "p" and "repeat". "accuracy" is the fraction of right labels,
        "completion_error" is the norm of the error on the hidden entries over their norm, and
        "converged" is the fraction of the codes that are certified.

    References
    ----------
    Shi, Zheng and Yang (2015).

    Examples
    --------
    >>> from jisrc import tuning
    >>> generator, labels = np.random.default_rng(0), np.arange(50) % 5
    >>> rows = generator.normal(size=(5, 20))[labels] + generator.normal(size=(50, 20))
    >>> rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    >>> table = tuning.sweep(rows, labels, p=[0.1, 1.0], repeats=2, methods=["NN"])
    >>> few_entries, all_entries = table.groupby("p")["accuracy"].mean()
    >>> few_entries < 0.6 < all_entries
    True
    """
    import pandas as pd  # slow to import, and learning does not need it

    check_number("tau", tau)
    check_count("repeats", repeats)
    methods = (methods,) if isinstance(methods, str) else tuple(dict.fromkeys(methods))
    if not methods or set(methods) - set(METHODS):
        raise ValueError(f"methods must be some of {', '.join(METHODS)}, got {methods}")
    if not 0 < train_share < 1:
        raise ValueError(f"train_share must be between 0 and 1, got {train_share}")
    rows, fractions = complete_rows(rows), check_fractions(p)
    generator, chosen_solver = np.random.default_rng(seed), choose_solver(solver)
    probe = observe(rows[:1], np.full(rows.shape[1], fractions.min() == 1))
    chosen_solver.check(pose(prepare(rows[:1]), probe, tau, 0, 1))
    # In this order each split has the same labels in the same places.
    of_row = read_labels(labels, rows).strata.of_row
    order = np.argsort(of_row, kind="stable")
    rows, of_row = (rows / estimated_norms(observe(rows)))[order], of_row[order]
    splits = [split_by_class(of_row, train_share, generator) for _ in range(repeats)]
    train, test = map(np.stack, zip(*splits, strict=True))
    if not test.size:
        raise ValueError("labels has no class with two rows, so there is nothing to test on")

    # A unit of work is one repeat with as many p as fit in a chunk.
    numbers = test.shape[1] * max(train.shape[1], rows.shape[1])
    groups = -(-len(fractions) // most_rows(numbers))
    grouped = np.resize(fractions, (groups, -(-len(fractions) // groups)))
    seeds = generator.integers(2**31, size=repeats, dtype=np.int32)
    units = [np.repeat(part, groups, axis=0) for part in (train, test, seeds)]
    units.append(np.tile(grouped, (repeats, 1)))
    total = repeats * groups
    size = min(chunk_size(total, numbers * grouped.shape[1]), -(-total // 2))
    trials = _trials(methods, paper_scaling, tuple(of_row[train[0]]), tuple(of_row[test[0]]))
    job = rows, of_row, fractions, seeds, methods, float(tau), train_share, solver, paper_scaling
    saved = Checkpoint(checkpoint, (total, grouped.shape[1], len(methods), 3), *job)
    with eagerly(np.float32):
        function = functools.partial(trials, jax.device_put(rows), float(tau), chosen_solver)

    def store(part: np.ndarray, scores: np.ndarray) -> None:
        saved.keep(part, scores)
        if progress:
            for left in range(len(part), 0, -1):
                progress(saved.done.sum() + 1 - left, total)

    for_each_chunk(function, units, np.flatnonzero(~saved.done), size, np.float32, store)
    scores = saved.results.reshape(repeats, -1, len(methods), 3)[:, : len(fractions)]
    levels = [methods, fractions, range(repeats)]
    index = pd.MultiIndex.from_product(levels, names=["method", "p", "repeat"])
    return pd.DataFrame(scores.transpose(2, 1, 0, 3).reshape(-1, 3), index, SCORES).reset_index()


@functools.lru_cache(maxsize=4)
def _trials(
    methods: tuple[str, ...], paper_scaling: bool, atom_labels: tuple, labels: tuple
) -> Callable:
    """The compiled scores for a chunk of repeats, each with its own values of p."""

    def trial(rows: jax.Array, tau: jax.Array, solver: Solver, unit: list) -> jax.Array:
        train, test, seed, fraction = unit
        atoms, truth, of_atom = rows[train], rows[test], np.array(atom_labels)
        observed = observe(truth, jax.random.uniform(jax.random.key(seed), truth.shape) < fraction)
        if not paper_scaling:
            norms = estimated_norms(observed)
            truth, observed = truth / norms, Observed(observed.values / norms, observed.mask)

        def score(predicted: Array, fit: Array, converged: Scalar) -> jax.Array:
            error, size = (norm(jnp.where(observed.mask, 0, part)) for part in (fit - truth, truth))
            accuracy = jnp.mean(predicted == np.array(labels))
            return jnp.stack([accuracy, safe_ratio(error, size, jnp.nan), converged])

        def coded(zero_filled: jax.Array) -> jax.Array:
            mask = observed.mask | zero_filled
            found = classify(atoms, of_atom, observed.values, mask, tau, solver=solver)
            solution = found.solution
            return score(found.labels, solution.codes @ atoms, solution.converged.mean())

        coders = [method for method in methods if method != "NN"]
        scores: dict[str, Array] = {}
        if coders:
            scores |= zip(coders, jax.lax.map(coded, np.array(coders) == "SRC"), strict=True)
        if "NN" in methods:
            nearest = nearest_atoms(atoms, observed)
            scores["NN"] = score(jnp.array(of_atom)[nearest], atoms[nearest], jnp.nan)
        return jnp.stack([scores[method] for method in methods])

    over_p = jax.vmap(trial, (None, None, None, [None, None, None, 0]))
    return compiled(jax.vmap(over_p, (None, None, None, 0)))
