"""`jisrc complete`."""

from pathlib import Path

import numpy as np
import pandas as pd

from jisrc.cli.fillers import ByImputer, ByPredictor, Filler
from jisrc.cli.inputs import Input, load_model
from jisrc.cli.listings import listing_fills
from jisrc.cli.session import Session
from jisrc.estimators import ISRCImputer
from jisrc.features.frames import by_position
from jisrc.features.remarks import Drift
from jisrc.files.results import check_format
from jisrc.files.source import Batch, in_turn
from jisrc.files.tables import TableSource


def run_complete(
    model_path: Path, test: Input, out: Path, changes: Path | None, session: Session
) -> None:
    if changes:
        check_format(changes)
    model, fitted = load_model(model_path)
    filler: Filler = (
        ByImputer(model, np.ones(model.n_features_in_, bool), fitted.layout)
        if isinstance(model, ISRCImputer)
        else ByPredictor(model, fitted.layout.named)
    )
    if test.choices.groups and not filler.in_one_call:
        raise ValueError(f"--groups tells series apart, but {model_path} was fitted with no time")
    if changes and fitted.layout.image:
        raise ValueError("--changes does not apply to images")
    session.begin("Completing")
    source, drift = test.open(fitted, session), Drift(model.encoder_)
    source.check_output(out)
    # Later rows are expected to have later times.
    time, timed = getattr(model, "time", None), np.zeros(model.n_features_in_, bool)
    if time is not None:
        timed[[*by_position("time", {time: None}, pd.Index(fitted.layout.features))]] = True
    counts = np.zeros(2, int)  # the samples that have holes, and all samples

    with listing_fills(changes, source, filler) as fills:

        def fill(batch: Batch) -> np.ndarray:
            filled = filler.fill(batch)
            if fills:
                fills.add(batch, filled)
            drift.add(np.where(timed, np.nan, batch.values))
            counts[:] += np.count_nonzero(batch.holes), len(filled)
            session.advance(batch.done)
            return filled

        if isinstance(source, TableSource):
            source.rounded = not getattr(model, "raw", False)
        if isinstance(source, TableSource) and filler.in_one_call:
            source.complete(out, in_turn(fill(source.read_series())))
        else:
            source.complete(out, fill)
    for remark in drift.remarks():
        session.tell(remark)
    session.tell(f"{counts[0]:,} of {counts[1]:,} samples had holes. Wrote {out}")
    session.tell_written(changes)
