"""OMP and dictionary learning beside SPAMS and scikit-learn.

python -m experiments.benchmarks.recovery DATA_FOLDER [--parts omp dictionary]
"""

import functools

import numpy as np
import spams
from sklearn.datasets import load_sample_image
from sklearn.decomposition import sparse_encode
from sklearn.feature_extraction.image import extract_patches_2d

from experiments import data
from experiments.benchmarks.problems import race
from experiments.benchmarks.reporting import fastest, run_parts, timed, versus
from jisrc import recovery
from jisrc.dictionary import online_learning
from jisrc.dictionary.atoms import unit_rows


def patches(photograph, count):
    """Centred 8×8 patches of unit norm, without the flat ones."""
    grey = load_sample_image(photograph).mean(axis=2)
    rows = extract_patches_2d(grey, (8, 8), max_patches=2 * count, random_state=0).reshape(-1, 64)
    rows -= rows.mean(axis=1, keepdims=True)
    return unit_rows(rows[rows.std(axis=1) > 0.5][:count])


def omp_on(title, atoms, samples, count):
    """SPAMS's `omp` chooses as `ols` does, and its `ompMask` as neither, so misfits are shown."""
    mask = np.random.default_rng(0).random(samples.shape) < 0.5

    def misfit(codes, mask=True):
        return np.mean(np.sum((mask * (samples - codes @ atoms)) ** 2, axis=1))

    own = functools.partial(recovery.omp, n_nonzero_coefs=count)
    narrow = atoms.astype("f"), samples.astype("f")
    results = race(
        lambda: own(atoms, samples, mask).codes,
        lambda: spams.ompMask(samples.T, atoms.T, mask.T, L=count).T,
        lambda: own(atoms, samples).codes,
        lambda: own(*narrow).codes,
        lambda: recovery.ols(atoms, samples, n_nonzero_coefs=count).codes,
        lambda: spams.omp(samples.T, atoms.T, L=count).T,
        repeats=2,
    )
    results.append(
        fastest(sparse_encode, samples, atoms, algorithm="omp", n_nonzero_coefs=count)[::-1]
    )
    for name, ours, theirs in [
        ("masked, SPAMS", 0, 1),
        ("complete, SPAMS", 2, 5),
        ("complete float32, SPAMS", 3, 5),
        ("complete ols, SPAMS", 4, 5),
        ("complete, scikit-learn", 2, 6),
    ]:
        misfits = [misfit(results[index][1], ours > 0 or mask) for index in (ours, theirs)]
        quality = "misfit {:.4f} against {:.4f}".format(*misfits)
        yield versus(f"{title}, {name}", results[ours][0], results[theirs][0], quality)


def omp(folder):
    rows = patches("china.jpg", 20_000)
    yield from omp_on("patches", online_learning(rows, 256, steps=40).atoms, rows, 10)
    rows = np.random.default_rng(0).permutation(data.load(folder / "yaleb_32.npz")[1])
    yield from omp_on("yaleb_32", rows[:1900], rows[1900:], 50)


def dictionary_on(title, rows, count, alpha, steps):
    """Ours gets ever more batches until its objective on other rows is as low as SPAMS's."""
    held, rows = rows[:1000], rows[1000:]

    def objective(atoms):
        codes = spams.lasso(held.T, np.asfortranarray(atoms.T), lambda1=alpha).toarray().T
        return (np.sum((held - codes @ atoms) ** 2) / 2 + alpha * np.abs(codes).sum()) / len(held)

    known, peer = fastest(spams.trainDL, rows.T, K=count, lambda1=alpha, iter=steps, verbose=False)
    goal, learn = objective(known.T), functools.partial(online_learning, rows, count, alpha=alpha)
    learn(steps=1)
    for fraction in 0.5, 0.75, 1, 1.5, 2, 3:
        found, own = timed(learn, steps=int(fraction * steps))
        if (reached := objective(found.atoms)) <= goal:
            break
    own = min(own, timed(learn, steps=int(fraction * steps))[1])
    return versus(title, own, peer, f"objective {reached:.5f} against {goal:.5f}")


def dictionary(folder):
    yield dictionary_on("patches", patches("flower.jpg", 50_000), 256, 0.15, 300)
    rows = np.random.default_rng(0).permutation(data.load(folder / "usps.npz")[1])
    yield dictionary_on("usps", rows, 300, 0.075, 150)


if __name__ == "__main__":
    run_parts(__doc__, {"omp": omp, "dictionary": dictionary})
