"""`jisrc demo`: ISRC beside the paper's baselines on images with hidden pixels."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from jisrc.core.arrays import Array, check_positive
from jisrc.core.atomic import replacing
from jisrc.core.observed import observe
from jisrc.features.scaling import estimated_norms
from jisrc.files.datasets import load_digits, load_faces
from jisrc.lasso.dictionary import prepare
from jisrc.prediction.classify import classify, nearest_neighbour, zero_filled_src
from jisrc.report.panels import image_panels
from jisrc.validation.splits import split_by_class

PICTURED = 8


def run_demo(name: str, out: Path, fraction: float, tau: float, seed: int) -> None:
    """Train on half of each class, test on the rest with `fraction` of the pixels, and report."""
    check_positive("tau", tau)
    images, labels, credit = load_faces() if name == "faces" else load_digits()
    out.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(seed)
    console = Console(highlight=False, markup=False, soft_wrap=True)
    train, test = split_by_class(labels, 0.5, generator)
    rows = images.reshape(len(images), -1)
    dictionary = prepare(rows[train] / estimated_norms(observe(rows[train])))
    observed = observe(rows[test], generator.random(rows[test].shape) < fraction)
    norms = estimated_norms(observed)
    task = dictionary, labels[train], observed.values / norms, observed.mask

    console.print(
        f"{len(test)} test images of {len(set(labels))} classes with {1 - fraction:.0%} of their "
        f"pixels hidden; {len(train)} training images."
    )
    table = Table("Method", "Accuracy", "First call", "Once compiled")
    methods: dict[str, Callable[[], Any]] = {
        "ISRC": lambda: classify(*task, tau),
        "Zero-filled SRC": lambda: zero_filled_src(*task, tau),
        "Nearest neighbour": lambda: nearest_neighbour(*task),
    }
    results = {}
    for method, call in methods.items():
        with console.status(method):
            (_, first), (results[method], second) = _timed(call), _timed(call)
        predicted = getattr(results[method], "labels", results[method])
        table.add_row(method, f"{np.mean(predicted == labels[test]):.1%}", first, second)
    console.print(table)

    result, shown = results["ISRC"], np.linspace(0, len(test) - 1, PICTURED).round().astype(int)

    def pictures(array: Array) -> np.ndarray:
        return np.asarray(array)[shown].reshape(-1, *images.shape[1:])

    figure = image_panels(
        {
            "original": images[test[shown]],
            "masked": pictures(observed.fill(np.nan)),
            "completed": pictures(result.solution.completed * norms),
        },
        {"noise": pictures(result.solution.noise * norms)},
        [f"{labels[test[row]]} → {result.labels[row]}" for row in shown],
        f"True class → ISRC's label, from {fraction:.0%} of the pixels (hidden in blue). {credit}.",
    )
    with replacing(path := out / f"{name}.png") as file:
        figure.savefig(file, format="png", dpi=110)
    certified = result.solution.converged.sum()
    console.print(f"{certified} of {len(test)} codes are certified optimal. {credit}.")
    console.print(f"Picture: {path}")


def _timed(call: Callable[[], Any]) -> tuple[Any, str]:
    start = time.perf_counter()
    return call(), f"{time.perf_counter() - start:.2f} s"
