"""`jisrc clean`."""

from pathlib import Path

import numpy as np

from jisrc.cli.inputs import Input, Own
from jisrc.cli.listings import Suspects
from jisrc.cli.pages import suspects_page
from jisrc.cli.session import Session, standard_output
from jisrc.estimators import CellCleaner
from jisrc.features.encoding import fit_encoder
from jisrc.features.scaling import varies
from jisrc.features.spelling.cells import plural
from jisrc.files.results import check_format, write_delimited
from jisrc.report.page import write_page


def run_clean(
    table: Input,
    out: Path | None,
    changes: Path | None,
    report: Path | None,
    threshold: float | None,
    seed: int,
    session: Session,
) -> None:
    if threshold is not None and not 0 <= threshold < np.inf:
        raise ValueError(f"--threshold must be a score of 0 or more, got {threshold}")
    if changes:
        check_format(changes)
    own = table._replace(choices=table.choices._replace(cleans=True)).read_own(out, session)
    suspects, source = find_suspects(own, threshold, seed, session), own.source
    if out:
        session.begin("Writing")
        source.correct(out, suspects.corrected(), suspects.flagged)
    if changes:
        suspects.write(changes, suspects.lines())
    count, rows = np.sum(~np.isnan(own.batch.values)), suspects.flagged.any(axis=1)
    summary = (
        f"Found {plural(len(suspects.cells), 'suspect')} among {count:,} values, "
        f"in {rows.sum():,} of {len(rows):,} {'images' if source.layout.image else 'rows'}."
    )
    if report:
        session.begin("Writing the report")
        title = f"The suspect cells of {table.path.resolve().name}"
        write_page(report, title, [summary], suspects_page(own, suspects))
    # The files come first, as the reader of standard output may stop early, as `head` does.
    if not changes:
        with standard_output(session, "--changes") as file:
            write_delimited(file, suspects.header, suspects.lines())
    unchanged = " Nothing was changed; --out writes a copy that has the expected values."
    session.tell(summary + unchanged * (not out and bool(len(suspects.cells))))
    session.tell_written(out, changes, report)


def find_suspects(own: Own, threshold: float | None, seed: int, session: Session) -> Suspects:
    """Without a `threshold`, the estimator's default holds."""
    session.begin("Looking for wrong cells")
    cleaner = CellCleaner(random_state=seed)
    if threshold is not None:
        cleaner.set_params(threshold=threshold)
    values = own.batch.values
    scores, expected = np.zeros(values.shape), values.copy()
    if varies(fit_encoder(own.rows, for_filling=True).encode(own.rows.values)):
        cleaner.fit(own.rows, progress=session.advance)
        rows = own.rows._replace(values=values[:, own.known])
        scores[:, own.known], expected[:, own.known] = cleaner.inspect(rows)
    return Suspects(own.source, own.batch, scores, expected, cleaner.threshold)
