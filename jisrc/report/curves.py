"""Plots of how good predictions are."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure


def accuracy_curves(table: pd.DataFrame, title: str) -> Figure:
    """`table` has a row for each `method`, `p` and repeat, and last its `accuracy` or `r2`."""
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axis = figure.subplots()
    for method, part in table.groupby("method"):
        scores = 100 * part.groupby("p")[table.columns[-1]].agg(["mean", "std"])
        axis.errorbar(scores.index, *scores.to_numpy().T, marker="o", capsize=2, label=method)
    name = table.columns[-1].replace("r2", "R²")
    axis.set(xlabel="observed fraction p", ylabel=f"{name}, % (mean and deviation)")
    axis.set_title(title, parse_math=False)
    axis.legend()
    axis.grid(alpha=0.3)
    return figure


def scatter(truths: np.ndarray, predictions: np.ndarray) -> Figure:
    """True against predicted numbers, with the line on which they are equal."""
    figure = Figure(figsize=(4.4, 4.4), layout="constrained")
    axis = figure.subplots()
    axis.plot(predictions, truths, ".", alpha=0.5)
    axis.axline((predictions.mean(),) * 2, slope=1, color="grey", linewidth=1)
    axis.set(xlabel="predicted", ylabel="true")
    axis.grid(alpha=0.3)
    return figure
