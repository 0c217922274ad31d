"""`jisrc impute`."""

from pathlib import Path

import numpy as np

from jisrc.cli.inputs import Input
from jisrc.cli.session import Session
from jisrc.estimators import ISRCImputer, MatrixCompletion
from jisrc.files.source import Batch, Source
from jisrc.files.tables import TableSource


def run_impute(table: Input, out: Path, low_rank: bool, seed: int, session: Session) -> None:
    session.begin("Reading")
    source = table.open(None, session)
    if isinstance(source, TableSource):
        source.check_output(out)
        source.for_filling()
    whole = Source.read_all(source, session.advance)
    values, holes = whole.values, np.isnan(whole.values)
    if not (known := ~holes.all(axis=0)).any():
        raise ValueError(f"{table.path} has no values to learn from")
    if not known.all():
        session.tell(f"{np.sum(~known):,} columns have no value at all, and stay empty.")
    session.begin("Fitting")
    # With no column that varies there are no neighbours to find.
    low_rank |= not (np.fmax.reduce(values) > np.fmin.reduce(values)).any()
    model = (MatrixCompletion if low_rank else ISRCImputer)(random_state=seed)
    if holes[:, known].any():
        model.fit(values[:, known], **({} if low_rank else {"progress": session.advance}))
        # The imputer's error is a fraction of the means' already. With too few entries it is NaN.
        if (error := model.error_ / (getattr(model, "baseline_error_", 1) or np.nan)) >= 0:
            session.tell(f"On held-out entries the error is {error:.0%} of the column means'.")
    session.begin("Completing")

    def fill(batch: Batch) -> np.ndarray:
        filled, holed = batch.values.copy(), np.isnan(batch.values[:, known]).any(axis=1)
        if holed.any():
            filled[np.ix_(holed, known)] = model.transform(filled[np.ix_(holed, known)])
        session.advance(batch.done)
        return filled

    source.complete(out, fill)
    count = whole.holes.sum() - np.round(whole.sizes.sum() * np.mean(~known)).astype(int)
    session.tell(f"Filled {count:,} of {whole.sizes.sum():,} values. Wrote {out}")
