"""What a recovery method returns."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import jax

from jisrc.core.arrays import Array


class _Arrays(NamedTuple):
    codes: Array
    gap: Array
    steps: Array
    converged: Array
    feasible: Array


@jax.tree_util.register_pytree_with_keys_class
class Recovery(_Arrays):
    """The codes that a recovery method found, and how each sample fared.

    A call on concrete data gives NumPy arrays, and a traced one gives JAX arrays. A single sample
    gets no axis for the samples. It unpacks as `codes, gap, steps, converged, feasible`.

    Attributes
    ----------
    codes : array of shape (n_samples, n_atoms)
        The sparse codes. An atom that is not used has exactly zero.
    gap : array of shape (n_samples,)
        The final value of `criterion`. It is infinite where the method failed.
    steps : integer array of shape (n_samples,)
        The number of steps that each sample took.
    converged : boolean array of shape (n_samples,)
        Whether the problem is feasible and `gap <= tol`.
    feasible : boolean array of shape (n_samples,)
        False where the method showed that no code meets its bound on the residual.
    criterion : str
        What `gap` measures. It is static under `jit` and `vmap`, and is one of these:

        - "duality gap": a proven bound on (objective − minimum) / minimum.
        - "relative change": the relative size of the last step, which proves nothing.
        - "stopping rule": 0 if a greedy pursuit has met its rule, and else infinity.
        - "sign errors": the fraction of a sample's signs that its code gets wrong.
    """

    criterion: str = "none"

    @classmethod
    def tree_unflatten(cls, criterion: str, arrays: Iterable) -> Self:
        """The result with that criterion and those five arrays."""
        found = cls(*arrays)
        found.criterion = criterion
        return found

    def tree_flatten_with_keys(self) -> tuple[Iterable, str]:
        """The arrays that JAX traces, each with its name, and the static criterion."""
        return zip(map(jax.tree_util.GetAttrKey, self._fields), self, strict=True), self.criterion

    def _replace(self, **changes: Any) -> Self:
        return self.tree_unflatten(self.criterion, super()._replace(**changes))
