"""Accuracy against the observed fraction."""

import pandas as pd
from matplotlib.figure import Figure


def accuracy_curves(table: pd.DataFrame, title: str) -> Figure:
    """`table` has a row for each `method`, `p` and repeat, with its `accuracy`."""
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axis = figure.subplots()
    for method, part in table.groupby("method"):
        scores = 100 * part.groupby("p")["accuracy"].agg(["mean", "std"])
        axis.errorbar(scores.index, *scores.to_numpy().T, marker="o", capsize=2, label=method)
    axis.set(xlabel="observed fraction p", ylabel="accuracy, % (mean and deviation)")
    axis.set_title(title, parse_math=False)
    axis.legend()
    axis.grid(alpha=0.3)
    return figure
