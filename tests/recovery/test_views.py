"""All layouts of a dictionary are the same linear map, and a method needs nothing but that map."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jisrc.core.compilation import pytree
from jisrc.core.observed import observe
from jisrc.lasso.views import BothLayouts, Dense, GramView, MaskedView, Transposed, gather
from jisrc.recovery.penalties import Penalty
from jisrc.recovery.proximal_gradient import FISTA
from tests.recovery.planted import plant

pytestmark = pytest.mark.usefixtures("x64")

VIEWS = {
    "dense": lambda rows, sample: MaskedView(Dense(rows), sample),
    "both layouts": lambda rows, sample: MaskedView(BothLayouts(rows, rows.T), sample),
    "transposed": lambda rows, sample: MaskedView(Transposed(rows, rows.T), sample),
    "gathered": lambda rows, sample: MaskedView(*gather(rows, rows.T, sample, 60)),
    "Gram": lambda rows, sample: GramView(
        rows * sample.mask @ rows.T, rows @ sample.values, sample.values @ sample.values
    ),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_gives_the_products_of_the_masked_atoms(name):
    atoms, samples, mask, codes = plant(noise=0.1)
    sample, codes, index = observe(samples[0], mask[0]), codes[0], np.flatnonzero(codes[0])

    @jax.jit
    def products(atoms, sample):
        view = VIEWS[name](atoms, sample)
        taken, correlations = view.take(index), view.rmatvec(view.target - view.matvec(codes))
        _, misfit, at_taken = view.residual(codes[index], taken, index)
        return correlations, view.inner(taken, taken, index), misfit, at_taken

    rows = atoms * mask[0]
    residual, taken = sample.values - codes @ rows, rows[index]
    expected = rows @ residual, taken @ taken.T, residual @ residual, taken @ residual
    for found, known in zip(products(atoms, sample), expected, strict=True):
        np.testing.assert_allclose(found, known, atol=1e-12)


@pytree
class RunningSum:
    """Atom j is a step from 0 to 1 at feature j. There is no matrix."""

    n_atoms = 16

    def matvec(self, codes):
        return jnp.cumsum(codes)

    def rmatvec(self, vector):
        return jnp.cumsum(vector[::-1])[::-1]

    def norms(self, mask):
        return jnp.sqrt(self.rmatvec(mask * 1.0))


def test_a_method_runs_on_an_operator_with_no_matrix():
    steps, sample = np.triu(np.ones((16, 16))), np.where(np.arange(16) < 6, 0.0, 2.0)
    sample[[2, 9]] = np.nan
    method = FISTA(1e-10, 5000, Penalty(0.5))
    outcome, _ = jax.jit(FISTA.run)(method, RunningSum(), observe(sample[None]))
    # One step at feature 6 fits nine observed entries, and the penalty lowers it by 0.5 / 9.
    np.testing.assert_allclose(outcome.codes[0] @ steps, (2 - 0.5 / 9) * steps[6], atol=1e-4)
