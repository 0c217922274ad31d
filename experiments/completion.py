"""The paper's Figures 3 and 4: images completed by SRC and ISRC, and the noise that each finds."""

import numpy as np
import pandas as pd

import jisrc
from experiments import data
from experiments.command import progress_bar, read_options, save, show, split_set
from jisrc.report.panels import image_panels


def main():
    options = read_options(__doc__, p=[0.1, 0.1, 0.1, 0.3, 0.3, 0.3], tau=1e3)
    if (shape := data.load(options.data)[3]) is None:
        raise SystemExit("This experiment draws images, so the file needs a `shape`.")
    name, (atoms, _), (samples, _), generator = split_set(options)
    truth = samples[generator.choice(len(samples), len(options.p))]
    mask = generator.random(truth.shape) < np.array(options.p)[:, None]
    images, noise = {"original": truth, "masked": np.where(mask, truth, np.nan)}, {}
    table = pd.DataFrame({"p": options.p})
    with progress_bar("Completing") as progress:
        for method, seen in {"SRC": None, "ISRC": mask}.items():
            fit = jisrc.solve(atoms, truth * mask, seen, options.tau)
            images[method] = np.where(mask, truth, fit.codes @ atoms)
            noise[f"{method} noise"] = fit.noise
            table[f"{method} error"] = np.linalg.norm(images[method] - truth, axis=1)
            progress(len(noise), 2)
    panels = [
        {key: rows.reshape(-1, *shape) for key, rows in part.items()} for part in (images, noise)
    ]
    figure = image_panels(
        *panels, [f"p = {p}" for p in options.p], f"{name}; hidden pixels in blue"
    )
    show(table)
    save(options, f"completion_{name}", table, figure)


if __name__ == "__main__":
    main()
