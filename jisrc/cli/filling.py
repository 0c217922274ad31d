"""`jisrc complete` and `jisrc impute`, which write the input again with its holes filled."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from jisrc.cli.inputs import Input, load_model, with_names
from jisrc.cli.session import Session
from jisrc.estimators import ISRCImputer, MatrixCompletion
from jisrc.files.source import Batch, Source
from jisrc.files.tables import TableSource


def run_complete(model_path: Path, test: Input, out: Path, session: Session) -> None:
    model, layout = load_model(model_path)
    method = model.complete if hasattr(model, "classes_") else model.transform
    session.begin("Completing")
    source, known = test.open(layout, session), np.ones(model.n_features_in_, bool)
    counts = rewrite(source, out, known, lambda rows: method(with_names(rows, layout)), session)
    session.tell("{:,} of {:,} samples had holes. Wrote {}".format(*counts, out))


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
        session.tell(f"Columns that have no value at all stay empty: {np.sum(~known):,}.")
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
    rewrite(source, out, known, model.transform, session)
    count = whole.holes.sum() - np.round(whole.sizes.sum() * np.mean(~known)).astype(int)
    session.tell(f"Filled {count:,} of {whole.sizes.sum():,} values. Wrote {out}")


def rewrite(
    source: Source, out: Path, known: np.ndarray, complete: Callable, session: Session
) -> np.ndarray:
    """Have `complete` fill the `known` columns. It counts the samples with holes, and all."""
    counts = np.zeros(2, int)

    def fill(batch: Batch) -> np.ndarray:
        filled, holed = batch.values.copy(), (np.isnan(batch.values) & known).any(axis=1)
        if holed.any():
            filled[np.ix_(holed, known)] = complete(filled[np.ix_(holed, known)])
        counts[:] += np.count_nonzero(batch.holes), len(holed)
        session.advance(batch.done)
        return filled

    source.complete(out, fill)
    return counts
