"""`jisrc impute`."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jisrc.cli.clean import find_suspects
from jisrc.cli.fillers import ByImputer, ByLowRank, ByMeans, Errors, Filler
from jisrc.cli.imputing import Imputing
from jisrc.cli.inputs import Input, Own
from jisrc.cli.listings import listing_fills
from jisrc.cli.pages import fills_page
from jisrc.cli.session import Session
from jisrc.cli.summaries import describe_errors
from jisrc.features.scaling import varies
from jisrc.features.spelling.cells import listed, plural
from jisrc.files.draws import LongTable
from jisrc.files.results import check_format
from jisrc.files.source import in_turn
from jisrc.files.training import TrainingTable
from jisrc.report.page import write_page

# The report of a table with more values than this does not look for suspects.
MOST_CHECKED = 200_000
NEEDS_DRAWS = (
    "A single fill hides its uncertainty, so tests and intervals on this table will mislead; "
    "for inference, use --draws 20."
)


class Outputs(NamedTuple):
    out: Path
    changes: Path | None
    report: Path | None
    draws: int | None


def run_impute(
    table: Input, outputs: Outputs, settings: Imputing, low_rank: bool, session: Session
) -> None:
    check_options(table, outputs, settings, low_rank)
    out, changes, report, draws = outputs
    own = (table if low_rank else table.as_series()).read_own(None if draws else out, session)
    source, batch, long = own.source, own.batch, None
    if isinstance(source, TrainingTable):
        source.rounded = not settings.raw
        long = LongTable(source, batch.values, out, draws) if draws else None
    tell_of_holes(own, session)
    session.begin("Fitting")
    filler = learn_to_fill(own, settings, low_rank, session)
    summary = tell_errors(own, filler, session)
    session.begin("Completing")
    if long and draws:
        tables = filler.draws(batch, draws, settings.seed)
        long.write(itertools.chain([filled := next(tables)], tables))
    else:
        filled = filler.fill(batch)
        with listing_fills(changes, source, filler) as fills:
            if fills:
                fills.add(batch, filled)
            source.complete(out, in_turn(filled))
    count = batch.holes.sum() - round(batch.sizes.sum() * np.mean(~own.known))
    times = f" in each of {plural(draws, 'draw')}" if draws else ""
    summary.insert(0, f"Filled {count:,} of {batch.sizes.sum():,} values{times}.")
    if count and not draws and not source.layout.image:
        summary.append(NEEDS_DRAWS)
        session.tell(NEEDS_DRAWS)
    session.tell(f"{summary[0]} Wrote {out}")
    if report:
        checked = own.rows.values.size <= MOST_CHECKED and not source.layout.image
        suspects = find_suspects(own, None, settings.seed, session) if checked else None
        session.begin("Writing the report")
        body = fills_page(own, filled, filler.errors, suspects, bool(draws))
        write_page(report, f"The holes of {table.path.resolve().name}", summary, body)
    session.tell_written(changes, report)


def check_options(table: Input, outputs: Outputs, settings: Imputing, low_rank: bool) -> None:
    """Refuse options that do not go together, before any work is done."""
    given = {
        "--changes": outputs.changes,
        "--bounds": settings.bounds,
        "--raw": settings.raw,
        "--draws": outputs.draws,
        "--time": table.choices.time,
        "--groups": table.choices.groups,
    }
    for option in filter(given.get, given):
        if table.path.is_dir():
            raise ValueError(f"{option} does not apply to images")
        if low_rank and option in ("--draws", "--time", "--groups"):
            raise ValueError(f"{option} does not go with --low-rank; leave out one of them")
    if outputs.draws and outputs.changes:
        raise ValueError(
            "--changes lists the cells of a single fill, so it does not go with --draws"
        )
    for path in filter(None, [outputs.changes, outputs.out if outputs.draws else None]):
        check_format(path)


def tell_of_holes(own: Own, session: Session) -> None:
    source = own.source
    if not own.known.all():
        session.tell(f"Pixels that no image has stay empty: {np.sum(~own.known):,}.")
    blank = np.flatnonzero(np.isnan(own.batch.values).mean(axis=0) > 0.5)
    if len(blank) and not source.layout.image:
        session.tell(
            f"Mostly holes: {listed([*map(source.title, blank.tolist())])}. "
            "If a blank means that the column does not apply to a row, keep it with --ignore."
        )


def learn_to_fill(own: Own, settings: Imputing, low_rank: bool, session: Session) -> Filler:
    rows, encoder = own.rows, settings.encoder(own.source, own.rows)
    features = encoder.encode(rows.values)
    # Without holes, or without a column that varies, there is nothing for a model to find.
    if not np.isnan(own.batch.values[:, own.known]).any() or not varies(features):
        return ByMeans(encoder, features, own.known)
    if low_rank:
        return ByLowRank(encoder, features, own.known).fit(settings.seed)
    holed, model = np.isnan(rows.values).any(axis=1), settings.imputer(own.source)
    like = rows.take(holed) if holed.any() else None
    groups = None if model.time is None else own.groups
    if own.groups is not None and groups is None:
        session.tell("--groups tells series apart, and does nothing without a time; see --time.")
    model.fit(rows, groups=groups, like=like, progress=session.advance)
    filler = ByImputer(model, own.known, own.source.layout)
    if like is not None:
        # Those of single pixels are not shown, and would take a validation of their own.
        unknown = np.full((2, len(rows.schema)), np.nan)
        each = unknown if own.source.layout.image else (model.errors_, model.baseline_errors_)
        filler.errors = Errors(each[0], each[1], model.error_)
    return filler


def tell_errors(own: Own, filler: Filler, session: Session) -> list[str]:
    """Print the held-out errors, and return the sentences that sum them up."""
    errors, said = filler.errors, []
    if errors and errors.overall >= 0:
        if not own.source.layout.image:
            describe_errors(filler.schema, np.isnan(own.rows.values).sum(axis=0), errors, session)
        said.append(
            f"On held-out cells, in holes like these, the error is {errors.overall:.0%} "
            "of that of the columns' means."
        )
        if errors.overall > 0.97 and len(filler.schema) > 1:
            said[0] += " So the other columns tell next to nothing about these."
    if len(filler.schema) == 1 and own.batch.holes.any():
        said.append("With one column to learn from, a hole can only be filled from that column.")
    for line in said:
        session.tell(line)
    return said
