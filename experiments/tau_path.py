"""τ's path over the validation loss, from a start far below its best value and one far above."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.command import progress_bar, read_options, save, split_set
from jisrc import tuning
from jisrc.tuning.losses import classification
from jisrc.tuning.objective import Objective


def main():
    options = read_options(__doc__, p=[0.3], starts=[10.0, 1e5])
    name, train, _, _ = split_set(options)
    validation = tuning.hold_out(*train, options.p, seed=options.seed)
    objective, rows = Objective(validation, classification, None, 1e3), []
    with progress_bar("The loss at each τ") as progress:
        for tau in np.geomspace(min(options.starts), max(options.starts), 20):
            values, loss = objective.at_best_temperature(tau)
            rows.append({"run": "grid", "loss": loss} | values)
            progress(len(rows), 20)
    tables = [pd.DataFrame(rows)]
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axis = figure.subplots()
    axis.plot(tables[0]["tau"], tables[0]["loss"], color="grey", label="at the best temperature")
    for start in options.starts:
        with progress_bar(f"Learning from τ = {start:g}") as progress:
            learned = tuning.learn(validation, tau=start, progress=progress)
        run, history = f"from {start:g} to {learned.tau:.0f}", learned.history
        tables.append(pd.DataFrame({"run": run, "loss": history.loss} | history.parameters))
        (line,) = axis.plot(history.parameters["tau"], history.loss, ".-", linewidth=0.7, label=run)
        axis.plot(learned.tau, learned.loss, "*", color=line.get_color(), markersize=13)
    axis.set(xscale="log", yscale="log", xlabel="τ", ylabel="validation cross-entropy", title=name)
    axis.legend()
    save(options, f"tau_path_{name}", pd.concat(tables), figure)


if __name__ == "__main__":
    main()
