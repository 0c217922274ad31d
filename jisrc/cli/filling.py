"""`jisrc complete` and `jisrc impute`, which write the input again with its holes filled."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jisrc.cli.inputs import Input, load_model
from jisrc.cli.session import Session
from jisrc.cli.summaries import describe_columns
from jisrc.core.observed import Observed
from jisrc.estimators import ISRCImputer, MatrixCompletion
from jisrc.features.encoding import fit_encoder
from jisrc.features.remarks import Drift
from jisrc.features.scaling import standard_scores, varies
from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import listed
from jisrc.files.source import Batch, Source
from jisrc.files.training import TrainingTable
from jisrc.validation.masks import holes_like

# It turns rows of values with holes into rows without.
Fill = Callable[[np.ndarray], np.ndarray]


def run_complete(model_path: Path, test: Input, out: Path, session: Session) -> None:
    model, fitted = load_model(model_path)
    session.begin("Completing")
    source, drift = test.open(fitted, session), Drift(model.encoder_)

    known = np.ones(model.n_features_in_, bool)
    counts = rewrite(source, out, known, filler(model, source.typed), session, drift)
    for remark in drift.remarks():
        session.tell(remark)
    session.tell(f"{counts.holed:,} of {counts.samples:,} samples had holes. Wrote {out}")


def filler(model: Any, typed: Callable[[np.ndarray], Typed]) -> Fill:
    if isinstance(model, ISRCImputer):
        return lambda values: model.set_output(transform="default").transform(typed(values))
    return lambda values: model.complete(typed(values))


def run_impute(table: Input, out: Path, low_rank: bool, seed: int, session: Session) -> None:
    session.begin("Reading")
    source = table.open(None, session)
    if isinstance(source, TrainingTable):
        source.table.check_output(out)
        source.labelled = False
    values = source.read_all(session.advance).values
    if isinstance(source, TrainingTable):
        describe_columns(source.survey, session)
        if len(blank := np.flatnonzero(np.isnan(values).mean(axis=0) > 0.5)):
            session.tell(
                f"Mostly holes: {listed([source.schema.title(place) for place in blank])}. "
                "If a blank means that the column does not apply to a row, keep it with --ignore."
            )
    if not (known := ~np.isnan(values).all(axis=0)).any():
        raise ValueError(f"{table.path} has no values to learn from")
    if not known.all():
        session.tell(f"Pixels that no image has stay empty: {np.sum(~known):,}.")
    rows = Typed(
        source.schema.take(np.flatnonzero(known).tolist()), values[:, known], source.layout.named
    )
    session.begin("Fitting")
    fill, error = learn_to_fill(rows, low_rank, seed, session)
    if len(rows.schema) == 1:
        session.tell("With one column to learn from, each hole gets that column's typical value.")
    elif error >= 0:
        session.tell(
            f"On held-out cells, in holes like these, the error is {error:.0%} "
            "of that of the columns' means."
            + " So the other columns tell next to nothing about these."
            * bool(error > 0.97)
        )
    session.begin("Completing")
    counts = rewrite(source, out, known, fill, session)
    filled = counts.holes - round(counts.cells * np.mean(~known))
    session.tell(f"Filled {filled:,} of {counts.cells:,} values. Wrote {out}")


def learn_to_fill(rows: Typed, low_rank: bool, seed: int, session: Session) -> tuple[Fill, float]:
    """How to fill the `rows`, and the error of that over the means', or NaN if it is not known."""
    encoder = fit_encoder(rows, for_filling=True)
    features, holed = encoder.encode(rows.values), np.isnan(rows.values).any(axis=1)
    # Without holes, or without a column that varies, there is nothing for a model to find.
    if not holed.any() or not varies(features):
        means = features.column_means()
        return lambda values: encoder.fill(values, np.tile(means, (len(values), 1))), np.nan
    if not low_rank:
        model = ISRCImputer(random_state=seed).fit(
            rows, like=rows.take(holed), progress=session.advance
        )
        return filler(model, lambda values: rows._replace(values=values)), model.error_
    completion = MatrixCompletion(random_state=seed).fit(features.fill(np.nan))

    def fill(values: np.ndarray) -> np.ndarray:
        return encoder.fill(values, completion.transform(encoder.encode(values).fill(np.nan)))

    return fill, low_rank_error(features, seed)


def low_rank_error(features: Observed, seed: int) -> float:
    """The error of matrix completion over that of the means, with each column on one scale."""
    shown = features.keep(holes_like(np.asarray(features.mask), np.random.default_rng(seed)))
    if not varies(shown):
        return np.nan
    estimates = MatrixCompletion(random_state=seed).fit_transform(shown.fill(np.nan))
    hidden = (features.mask & ~shown.mask) / standard_scores(features).spans
    own, plain = (
        np.linalg.norm(hidden * (fit - features.values))
        for fit in (estimates, shown.column_means())
    )
    return float(own / plain) if plain else np.nan


@dataclasses.dataclass
class Counts:
    samples: int = 0
    holed: int = 0  # the samples that have holes
    cells: int = 0
    holes: int = 0


def rewrite(
    source: Source,
    out: Path,
    known: np.ndarray,
    complete: Fill,
    session: Session,
    drift: Drift | None = None,
) -> Counts:
    """Have `complete` fill the `known` columns."""
    counts = Counts()

    def fill(batch: Batch) -> np.ndarray:
        filled, holed = batch.values.copy(), (np.isnan(batch.values) & known).any(axis=1)
        if holed.any():
            filled[np.ix_(holed, known)] = complete(filled[np.ix_(holed, known)])
        if drift:
            drift.add(batch.values)
        counts.samples += len(holed)
        counts.holed += int(np.count_nonzero(batch.holes))
        counts.cells += batch.sizes.sum()
        counts.holes += batch.holes.sum()
        session.advance(batch.done)
        return filled

    source.complete(out, fill)
    return counts
