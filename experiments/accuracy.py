"""The paper's Figure 2: accuracy of NN, SRC and ISRC against p, and of Algorithm 1's answer."""

import numpy as np
import pandas as pd

import jisrc
from experiments import data
from experiments.command import progress_bar, read_options, save, show
from jisrc.report.curves import accuracy_curves
from jisrc.tuning import sweep
from jisrc.tuning.sweeps import FRACTIONS


def main():
    options = read_options(
        __doc__, p=list(FRACTIONS), repeats=10, tau=1e3, published=[0.1, 0.3, 0.5, 1.0]
    )
    name, rows, labels, _ = data.load(options.data)
    per_class = np.median(np.unique(labels, return_counts=True)[1])
    settings = {
        "repeats": options.repeats,
        "tau": options.tau,
        "seed": options.seed,
        "train_share": data.PER_CLASS.get(name, per_class / 2) / per_class,
        "paper_scaling": True,
    }
    with progress_bar("Sweeping") as progress:
        table = sweep(rows, labels, options.p, progress=progress, **settings)
    with progress_bar("Algorithm 1") as progress:
        settings |= {"methods": "ISRC", "solver": jisrc.PaperADMM(), "progress": progress}
        published = sweep(rows, labels, options.published, **settings)
    table = pd.concat([table, published.assign(method="ISRC by Algorithm 1")])

    show(100 * table.pivot_table("accuracy", "method", "p"), index=True)
    save(options, f"accuracy_{name}", table, accuracy_curves(table, name))


if __name__ == "__main__":
    main()
