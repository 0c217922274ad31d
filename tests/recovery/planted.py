"""Sparse signals to recover. All tests keep to this shape, since compiling takes the longest."""

import numpy as np

SHAPE, SPARSITY = (96, 64), 4


def plant(count=8, fraction=0.8, noise=0.0, seed=0, sparsity=SPARSITY, shape=SHAPE):
    """Atoms, samples, a mask and the true codes, whose non-zeros come in neighbouring pairs."""
    generator = np.random.default_rng(seed)
    atoms = generator.normal(size=shape)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    pairs = generator.random((count, shape[0] // 2)).argsort() < sparsity // 2
    sizes = generator.uniform(0.5, 1.5, (count, shape[0]))
    codes = pairs.repeat(2, axis=1) * sizes * generator.choice([-1, 1], sizes.shape)
    samples = codes @ atoms + noise * generator.normal(size=(count, shape[1]))
    return atoms, samples, generator.random(samples.shape) < fraction, codes
