"""Reproduce the tables of Candès, Li, Ma and Wright (2011) and of Cai, Candès and Shen (2010).

python -m experiments.published
"""

import numpy as np
import pandas as pd

from experiments.command import show
from jisrc import lowrank


def relative(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def corrupted(size, fraction):
    """A matrix of rank size / 20, and errors of ±1 in that `fraction` of the entries."""
    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(2, size, size // 20)) / size**0.5
    wrong = generator.permutation(size**2).reshape(size, size) < fraction * size**2
    return left @ right.T, wrong * generator.choice([-1.0, 1.0], wrong.shape)


def sampled(size, rank, fraction):
    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(2, size, rank))
    return left @ right.T, generator.permutation(size**2).reshape(size, size) < fraction * size**2


def robust_row(size, fraction):
    low, errors = corrupted(size, fraction)
    found, sparse = lowrank.pcp(low + errors)
    return {
        "n": size,
        "rank": f"{found.rank} of {size // 20}",
        "errors": f"{np.count_nonzero(sparse)} of {np.count_nonzero(errors)}",
        "relative error": relative(found.matrix, low),
        "steps": found.steps,
        "published": "1.1e-6 to 2.4e-6 in 16 or 17",
    }


def svt_row(rank, fraction, published):
    matrix, mask = sampled(1000, rank, fraction)
    found = lowrank.svt(matrix, mask, threshold=5000, step=1.2 / fraction, tol=1e-4)
    row = {"rank": rank, "p": fraction, "relative error": relative(found.matrix, matrix)}
    return row | {"steps": found.steps, "published": published}


def main():
    show(
        pd.DataFrame(robust_row(size, fraction) for size in (500, 1000) for fraction in (0.05, 0.1))
    )
    show(pd.DataFrame([svt_row(10, 0.12, "1.64e-4 in 117"), svt_row(50, 0.39, "1.59e-4 in 114")]))


if __name__ == "__main__":
    main()
