"""What learning lowers. A loss maps a batch's codes to one number."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.observed import Observed
from jisrc.kernels.residuals import block_residuals


class Batch(NamedTuple):
    """Validation samples, with all that a loss may compare their codes to.

    Attributes
    ----------
    observed : Observed
        What the solver saw: `values`, which are zero where hidden, and `mask`.
    hidden : Observed
        The known entries that it did not see, in the same form.
    labels : array of shape (n_samples,), or None
        Each sample's place among the atoms' sorted classes, if there are labels.
    minimum : array of shape (n_samples,), or None
        Each sample's least objective, for the loss "optimum".
    """

    observed: Observed
    hidden: Observed
    labels: Array | None = None
    minimum: Array | None = None


class Model(NamedTuple):
    """The atoms and the parameters that a loss may use. `blocks` lays out the classes."""

    atoms: Array
    blocks: tuple[Array, Array] | None
    tau: Scalar
    temperature: Scalar


Loss = Callable[[Array, Batch, Model], Array]


def class_residuals(codes: Array, batch: Batch, model: Model) -> Array:
    """Each class's residual over the sample's norm, so that any p has the same scale."""
    assert model.blocks is not None
    residuals = block_residuals(model.atoms, model.blocks, (batch.observed, codes))[0]
    return safe_ratio(residuals, row_norms(batch.observed.values)[:, None])


def cross_entropy(residuals: Array, labels: Array, temperature: Scalar) -> Array:
    """The mean cross-entropy of a softmax over −residuals / temperature."""
    scores = jax.nn.log_softmax(-residuals / temperature)
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


def classification(codes: Array, batch: Batch, model: Model) -> Array:
    """The cross-entropy of a softmax over the class residuals."""
    assert batch.labels is not None
    return cross_entropy(class_residuals(codes, batch, model), batch.labels, model.temperature)


def completion(codes: Array, batch: Batch, model: Model) -> Array:
    """The squared error on the hidden entries, as a fraction of their squared norm."""
    errors = batch.hidden.restrict(batch.hidden.values - codes @ model.atoms)
    return safe_ratio(jnp.sum(errors**2), jnp.sum(batch.hidden.values**2))


def optimum(codes: Array, batch: Batch, model: Model) -> Array:
    """The log of the objectives' relative excess: of its geometric and its plain mean, half each.

    The first follows the typical sample, and the second keeps the worst from being given up.
    """
    assert batch.minimum is not None
    residuals = batch.observed.restrict(batch.observed.values - codes @ model.atoms)
    objective = jnp.abs(codes).sum(axis=1) + model.tau * jnp.sum(residuals**2, axis=1)
    # Below this float32 cannot tell one excess from another.
    excess = jnp.maximum(safe_ratio(objective - batch.minimum, batch.minimum), 0) + 1e-6
    return (jnp.log(excess).mean() + jnp.log(excess.mean())) / 2


LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (classification, completion, optimum)}
