"""`jisrc sweep`."""

from pathlib import Path
from typing import Any

from jisrc.cli.inputs import Input, choose_model, targets_of
from jisrc.cli.session import Session
from jisrc.cli.summaries import accuracy_table
from jisrc.core.atomic import replacing
from jisrc.estimators import sweep
from jisrc.files.results import write_results
from jisrc.report.curves import accuracy_curves

# The summary names the least fraction that costs no more accuracy than this.
TOLERATED = 0.02
UNFINISHED = ".jisrc-unfinished-sweep.npz"


def run_sweep(
    data: Input, out: Path, tau: float | None, repeats: int, seed: int, session: Session
) -> None:
    if out.is_file():
        raise ValueError(f"{out} is a file; --out names a folder")
    source, batch = data.for_classes(bool(tau)).read_training(session)
    if not source.labelled:
        raise ValueError(
            "a sweep needs labels: a column named with --label, or a folder for each class"
        )
    session.begin("Sweeping")
    classifier = choose_model(source, tau, None, seed)
    labels, groups = targets_of(source, batch), batch.groups if data.choices.groups else None
    options: dict[str, Any] = {"progress": session.advance, "checkpoint": out / UNFINISHED}
    table = sweep(
        classifier,
        source.typed(batch.values),
        labels,
        groups,
        repeats=repeats,
        seed=seed,
        **options,
    )
    write_results(out / "sweep.csv", table.columns, table.round(4).itertuples(index=False))
    with replacing(out / "sweep.png") as file:
        accuracy_curves(table, data.path.resolve().name).savefig(file, format="png", dpi=110)
    (out / UNFINISHED).unlink()

    means = table.pivot_table(table.columns[-1], "p", "method")
    session.tell("R², by the fraction observed:" if source.numeric else "Accuracy:")
    session.console.print(accuracy_table(means))
    enough = (means["ISRC"][::-1].cummin() >= means["ISRC"].iloc[-1] - TOLERATED)[::-1].idxmax()
    session.tell(
        f"Up to {1 - enough:.0%} of the known entries may be missing "
        f"at a cost of under {100 * TOLERATED:.0f} points."
        if enough < 1
        else f"Even a tenth more holes cost over {100 * TOLERATED:.0f} points."
    )
    session.tell(f"Wrote {out / 'sweep.csv'} and {out / 'sweep.png'}")
