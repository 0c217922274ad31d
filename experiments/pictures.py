"""Three examples to look at: inpainting, the parts of faces, and a video's background.

python -m experiments.pictures [ESCALATOR.npz] [--parts inpainting faces video]
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import reconstruct_from_patches_2d

from experiments import data
from experiments.command import read_options, save, show
from experiments.published import relative
from jisrc.estimators import NMF, DictionaryLearning, RobustPCA


def panels(images, columns, size):
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(images) // columns, columns)
    for axes, (title, image) in zip(grid.flat, images, strict=True):
        axes.imshow(image, cmap="grey", vmin=0, vmax=1)
        axes.set_title(title, fontsize="small")
        axes.axis("off")
    return figure


def inpainting(options, generator):
    """The atoms are learned from the damaged photograph itself."""
    whole = load_sample_image("china.jpg").mean(axis=2)[70:326, 60:380] / 255
    holed = np.where(generator.random(whole.shape) < 0.5, whole, np.nan)
    patches = np.lib.stride_tricks.sliding_window_view(holed, (8, 8)).reshape(-1, 64)
    means = np.nanmean(patches, axis=1, keepdims=True)
    model = DictionaryLearning(256, n_nonzero_coefs=8).fit(patches - means)
    fit = model.inverse_transform(model.transform(patches - means))
    guesses = {"dictionary": fit + means, "local means": means}
    filled, scores = {}, {}
    for name, guess in guesses.items():
        guess = np.broadcast_to(guess, patches.shape).reshape(-1, 8, 8)
        filled[name] = np.where(
            holed == holed, whole, reconstruct_from_patches_2d(guess, whole.shape)
        )
        scores[name] = -10 * np.log10(np.mean((filled[name].clip(0, 1) - whole) ** 2))
    images = [("Original", whole), ("Half missing", np.nan_to_num(holed))]
    images.append((f"Inpainted: {scores['dictionary']:.1f} dB", filled["dictionary"]))
    return scores, panels(images, 3, (9.6, 2.8))


def faces(options, generator):
    whole = data.load(None, unit=False)[1] / 255
    holed = np.where(generator.random(whole.shape) < 0.6, whole, np.nan)
    model = NMF(30).fit(holed)
    hidden, parts = np.isnan(holed), model.components_
    scores = {"error on hidden pixels": relative(model.complete(holed)[hidden], whole[hidden])}
    return scores, panels([("", part.reshape(64, 64) / part.max()) for part in parts], 10, (9, 2.9))


def video(options, generator):
    _, whole, _, shape = data.load(options.data, unit=False)
    holed = np.where(generator.random(whole.shape) < 0.7, whole, np.nan)
    fits, images = [RobustPCA(tol=1e-4).fit(rows / 255) for rows in (whole, holed)], []
    for title, rows, fit in zip(["Frame", "30% missing"], (whole, holed), fits, strict=True):
        parts = np.nan_to_num(rows / 255), fit.low_rank_, np.abs(fit.sparse_)
        titles = title, "Background", "Foreground"
        images += zip(titles, [part[len(part) // 2].reshape(shape) for part in parts], strict=True)
    scores = {"backgrounds' relative difference": relative(fits[1].low_rank_, fits[0].low_rank_)}
    return scores, panels(images, 3, (6.6, 4))


def main():
    options = read_options(__doc__, parts=["inpainting", "faces", "video"])
    if options.parts == ["video"] and not options.data:
        raise SystemExit("The video needs an .npz file with its frames as X, and their `shape`.")
    for part in inpainting, faces, video:
        if part.__name__ in options.parts and (part is not video or options.data):
            scores, figure = part(options, np.random.default_rng(options.seed))
            show(table := pd.DataFrame([scores]))
            save(options, part.__name__, table, figure)


if __name__ == "__main__":
    main()
