"""How many non-zeros each method recovers from half as many Gaussian measurements as unknowns.

python -m experiments.phase_transition [--size 200] [--trials 24] [--methods omp htp]
"""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.command import read_options, save, show
from jisrc.recovery import METHODS

DONOHO_TANNER = 0.386
SHOWN = ["basis_pursuit", "reweighted_l1", "omp", "ols", "subspace_pursuit", "htp", "niht"]


def success_rates(name, size, trials, counts, seed):
    """All trials run under one `vmap`, each with its own matrix. The count is traced."""
    told = "n_nonzero_coefs" in inspect.signature(METHODS[name]).parameters

    def recovered(key, count):
        keys = jax.random.split(key)
        atoms = jax.random.normal(keys[0], (size, size // 2))
        codes = jax.random.normal(keys[1], (size,)) * (jnp.arange(size) < count)
        settings = {"n_nonzero_coefs": count, "max_steps": 500} if told else {}
        found = METHODS[name](atoms, codes @ atoms, **settings).codes
        return jnp.linalg.norm(found - codes) < 1e-3 * jnp.linalg.norm(codes)

    with jax.enable_x64(True):
        run, key = jax.jit(jax.vmap(recovered, (0, None))), jax.random.key(seed)
        keys = (jax.random.split(jax.random.fold_in(key, count), trials) for count in counts)
        return np.array([run(*pair).mean() for pair in zip(keys, counts, strict=True)])


def half_point(ratios, rates):
    """The area under a falling curve from 1 to 0, which is where a symmetric one crosses ½."""
    return ratios[0] + np.trapezoid(rates, ratios)


def main():
    options = read_options(__doc__, size=200, trials=24, methods=SHOWN)
    counts = np.unique(np.round(np.linspace(0.1, 0.7, 13) * options.size / 2).astype(int))
    table = pd.DataFrame({"non-zeros / measurements": (ratios := 2 * counts / options.size)})
    axes = Figure(figsize=(7, 4), layout="constrained").subplots()
    for name in options.methods:
        table[name] = success_rates(name, options.size, options.trials, counts, options.seed)
        axes.plot(ratios, table[name], marker=".", label=name)
    axes.axvline(DONOHO_TANNER, color="grey", linestyle=":", label="Donoho and Tanner")
    axes.set(xlabel=table.columns[0], ylabel="fraction recovered")
    axes.legend(fontsize="small")
    show(pd.DataFrame({name: [half_point(ratios, table[name])] for name in options.methods}))
    save(options, "phase_transition", table, axes.figure)


if __name__ == "__main__":
    main()
