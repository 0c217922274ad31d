"""`jisrc separate`."""

from pathlib import Path

import numpy as np

from jisrc.cli.inputs import read_size
from jisrc.cli.session import Session
from jisrc.estimators import RobustPCA
from jisrc.files.folders import FolderSource
from jisrc.files.source import MOST_FEATURES

# A finer answer would change no 8-bit pixel that one could see.
TOL = 1e-4


def run_separate(
    frames: Path, out: Path, masks: Path | None, size: str | None, session: Session
) -> None:
    if not frames.is_dir():
        raise ValueError(f"{frames} must be a folder with an image for each frame")
    session.begin("Reading")
    source = FolderSource(frames, None, read_size(size), masks, session.tell, MOST_FEATURES)
    values = source.read_all(session.advance).values
    session.begin("Separating")
    model = RobustPCA(scale=False, tol=TOL).fit(values)
    session.begin("Writing")
    source.write_all(out / "background", np.asarray(model.low_rank_))
    source.write_all(out / "foreground", np.abs(model.sparse_))
    session.tell(f"{len(values):,} frames. Wrote {out / 'background'} and {out / 'foreground'}")
