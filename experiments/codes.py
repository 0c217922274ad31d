"""The paper's Figure 1: one test sample's codes under SRC and ISRC."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jisrc
from experiments.command import progress_bar, read_options, save, split_set


def main():
    options = read_options(__doc__, p=[0.1, 0.3], tau=1e3)
    name, (atoms, labels), (samples, truth), generator = split_set(options)
    row, tables = generator.integers(len(samples)), []
    figure = Figure(figsize=(9, 2.2 * len(options.p) + 0.5), layout="constrained")
    grid = figure.subplots(len(options.p), 2, sharex=True, sharey=True, squeeze=False)
    with progress_bar("Coding") as progress:
        for axes, p in zip(grid, options.p, strict=True):
            mask = generator.random(samples.shape[1]) < p
            methods = {"SRC": jisrc.zero_filled_src, "ISRC": jisrc.classify}
            for axis, (method, classify) in zip(axes, methods.items(), strict=True):
                codes = classify(atoms, labels, samples[row], mask, options.tau).solution.codes
                places, own = np.arange(len(codes)), labels == truth[row]
                axis.vlines(places, 0, codes, colors=np.where(own, "tab:red", "tab:blue"))
                axis.set_title(f"{method}, p = {p}: {np.count_nonzero(codes)} atoms")
                columns = {
                    "method": method,
                    "p": p,
                    "atom": places,
                    "own_class": own,
                    "code": codes,
                }
                tables.append(pd.DataFrame(columns))
                progress(len(tables), 2 * len(options.p))
    figure.supxlabel(f"Atoms of {name}; those of the sample's own class are red", fontsize=10)
    save(options, f"codes_{name}", pd.concat(tables), figure)


if __name__ == "__main__":
    main()
