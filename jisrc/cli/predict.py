"""`jisrc predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jisrc.cli.cases import Uncertain
from jisrc.cli.inputs import Input, load_model
from jisrc.cli.session import Session, standard_output
from jisrc.cli.tally import ClassTally, NumberTally
from jisrc.features.remarks import Drift
from jisrc.features.spelling.cells import key
from jisrc.files.results import check_format, write_delimited, write_results
from jisrc.files.tables import NewTable
from jisrc.report.page import write_page
from jisrc.report.predictions import importances, least_certain


def run_predict(
    model_path: Path, test: Input, out: Path | None, report: Path | None, session: Session
) -> None:
    if out:
        check_format(out)
    model, fitted = load_model(model_path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{model_path} was fitted with no labels, so it can only complete")
    session.begin("Predicting")
    source, names = test.open(fitted, session), np.array(fitted.layout.features)
    if isinstance(source, NewTable):
        source.table.keeps_last_blanks = True
    tally: Any = (
        NumberTally(model.model_.head.targets.mean())
        if fitted.numeric
        else ClassTally(model.classes_)
    )
    uncertain, drift = Uncertain(model, fitted.layout), Drift(model.encoder_)

    def rows() -> Iterator[tuple]:
        for batch in source.batches():
            verdicts, last = (
                tally.add(batch.labels, model.explain(source.typed(batch.values), 0)),
                [],
            )
            if len(names):
                drift.add(batch.values)
                ignored = model.encoder_.ignored(batch.values)
                batch = batch._replace(holes=batch.holes + ignored.sum(axis=1))
                last = [["; ".join(names[own]) for own in ignored]]
            uncertain.add(batch, verdicts)
            observed = (1 - batch.holes / batch.sizes).round(4).tolist()
            yield from zip(batch.identifiers, *verdicts.columns, observed, *last, strict=True)
            session.advance(batch.done)

    headings = [*tally.headings, "observed", *["ignored"] * bool(len(names))]
    header = ["id" if key(source.identifier) in headings else source.identifier, *headings]
    if out:
        write_results(out, header, rows())
    else:
        with standard_output(session) as file:
            write_delimited(file, header, rows())
    summary = [*drift.remarks(), *tally.summary()]
    for line in summary:
        session.tell(line)
    if report:
        session.begin("Writing the report")
        if len(names) and fitted.layout.holes is None:
            summary.append("The training rows are shown with their holes filled.")
        title = f"Predictions for {test.path.resolve().name}"
        overview = tally.overview()
        if len(names) > 1 and hasattr(model, "feature_importances_"):
            overview += importances(names.tolist(), model.feature_importances_)
        write_page(report, title, summary, overview + least_certain(uncertain.cases()))
    session.tell_written(out, report)
