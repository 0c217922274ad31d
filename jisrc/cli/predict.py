"""`jisrc predict`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jisrc.cli.cases import Uncertain
from jisrc.cli.inputs import Input, load_model
from jisrc.cli.session import Session, standard_output
from jisrc.cli.tally import Tally
from jisrc.core.atomic import replacing
from jisrc.features.remarks import Drift
from jisrc.features.spelling.cells import key, text
from jisrc.files.results import check_format, write_delimited, write_results
from jisrc.files.tables import NewTable
from jisrc.report.page import report_page

# Images have no last column.
COLUMNS = ["label", "confidence", "observed", "ignored"]


def run_predict(
    model_path: Path, test: Input, out: Path | None, report: Path | None, session: Session
) -> None:
    if out:
        check_format(out)
    model, fitted = load_model(model_path)
    if not hasattr(model, "classes_"):
        raise ValueError(f"{model_path} was fitted with no labels, so it can only complete")
    session.begin("Classifying")
    source, names = test.open(fitted, session), np.array(fitted.layout.features)
    if isinstance(source, NewTable):
        source.table.keeps_last_blanks = True
    tally, uncertain, drift = (
        Tally(model.classes_),
        Uncertain(model, fitted.layout),
        Drift(model.encoder_),
    )

    def rows() -> Iterator[tuple]:
        for batch in source.batches():
            found = model.explain(source.typed(batch.values))
            ignored = model.encoder_.ignored(batch.values)
            if len(names):
                batch = batch._replace(holes=batch.holes + ignored.sum(axis=1))
            uncertain.add(batch, tally.add(batch.labels, found), found)
            numbers = found.probabilities.max(axis=1), 1 - batch.holes / batch.sizes
            columns = [
                batch.identifiers,
                map(text, found.labels),
                *(own.round(4).tolist() for own in numbers),
            ]
            if len(names):
                drift.add(batch.values)
                columns.append(["; ".join(names[own]) for own in ignored])
            yield from zip(*columns, strict=True)
            session.advance(batch.done)

    identifier = "id" if key(source.identifier) in COLUMNS else source.identifier
    header = [identifier, *COLUMNS[: None if len(names) else -1]]
    if out:
        write_results(out, header, rows())
    else:
        with standard_output() as file:
            if file.isatty():
                session.bar.stop()
            write_delimited(file, header, rows())
    summary = [*drift.remarks(), *tally.summary()]
    for line in summary:
        session.tell(line)
    if report:
        session.begin("Writing the report")
        if len(names) and fitted.layout.holes is None:
            summary.append("The training rows are shown with their holes filled.")
        title = f"Predictions for {test.path.resolve().name}"
        with replacing(report) as file:
            file.write(
                report_page(title, summary, tally.pairs, uncertain.cases()).encode(errors="replace")
            )
    for path in filter(None, (out, report)):
        session.tell(f"Wrote {path}")
