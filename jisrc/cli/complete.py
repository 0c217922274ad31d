"""`jisrc complete`."""

from pathlib import Path

import numpy as np

from jisrc.cli.inputs import Input, load_model, with_names
from jisrc.cli.session import Session
from jisrc.files.source import Batch


def run_complete(model_path: Path, test: Input, out: Path, session: Session) -> None:
    model, layout = load_model(model_path)
    complete = model.complete if hasattr(model, "classes_") else model.transform
    session.begin("Completing")
    counts = np.zeros(2, int)

    def fill(batch: Batch) -> np.ndarray:
        filled, holed = batch.values.copy(), np.isnan(batch.values).any(axis=1)
        if holed.any():
            filled[holed] = complete(with_names(batch.values[holed], layout))
        counts[:] += np.count_nonzero(batch.holes), len(holed)
        session.advance(batch.done)
        return filled

    test.open(layout, session).complete(out, fill)
    session.tell("{:,} of {:,} samples had holes. Wrote {}".format(*counts, out))
