"""Labelled rows for the experiments, and masks for them."""

from pathlib import Path

import numpy as np

from jisrc.files.datasets import load_faces

# The usual number of training rows in each class. Any other set trains on half of each class.
PER_CLASS = {
    "orl_64": 5,
    "yale_64": 6,
    "yaleb_32": 32,
    "usps": 200,
    "isolet": 30,
    "coil20": 10,
    "indian_pines": 50,
    "prostate_ge": 25,
}


def load(path: Path | None, unit=True):
    """The name, rows (of unit norm, if `unit`), labels and image shape of a set.

    `path` is an .npz file with `X`, `y` and, for images, `shape`. None is ORL at 64×64.
    """
    if path is None:
        images, labels, _ = load_faces((64, 64))
        name, rows, shape = "orl_64", images.reshape(400, -1), (64, 64)
    else:
        with np.load(path) as file:
            name, rows, labels = Path(path).stem, file["X"], file.get("y")
            shape = tuple(file["shape"]) if "shape" in file else None
    rows = rows.astype(float)
    norms = np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300) if unit else 1
    return name, rows / norms, labels, shape


def split(name, labels, generator):
    """Training and test indices."""
    members = [generator.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels)]
    train = np.concatenate([rows[: PER_CLASS.get(name, -(-len(rows) // 2))] for rows in members])
    return train, np.setdiff1d(np.arange(len(labels)), train)


def counted_masks(shape, fraction, generator):
    """Random masks with exactly `fraction` of each row observed. `fraction` may be a column."""
    return generator.random(shape).argsort(axis=1) < np.round(np.multiply(fraction, shape[1]))


def block_masks(count, shape, generator):
    """Masks that hide one block of half of an image, or of a row, at a random place."""
    mask = np.ones((count, *shape), bool)
    sides = [round(side * 0.5 ** (1 / len(shape))) for side in shape]
    for image in mask:
        corner = generator.integers(np.subtract(shape, sides) + 1)
        image[tuple(slice(at, at + side) for at, side in zip(corner, sides, strict=True))] = False
    return mask.reshape(count, -1)
