"""Keep a long job's finished parts in a file, so that it can go on after it is killed."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from jisrc.core.atomic import replacing


class Checkpoint:
    """A job's `results`, with a row for each part, and the flags `done` for those that are known.

    With no `path`, nothing is read or written. A file is accepted only if it has the digest of
    `job`, the arrays and settings that define the work. Arrays and bytes enter it as they are, and
    anything else by its `repr`. So pass no class, whose `repr` changes when its file is moved.
    """

    def __init__(self, path: str | os.PathLike | None, shape: tuple, *job: Any) -> None:
        self.path, self.results, self.done = path, np.zeros(shape), np.zeros(shape[0], bool)
        if path is None:
            return
        digest = hashlib.sha256(repr(shape).encode())
        for part in job:
            raw = isinstance(part, np.ndarray | bytes)
            digest.update(np.ascontiguousarray(part).data if raw else repr(part).encode())
        self.job = digest.hexdigest()
        if Path(path).exists():
            try:
                with np.load(path) as file:
                    stored_job, results, done = file["job"], file["results"], file["done"]
            except Exception as error:
                raise ValueError(f"{path} is no checkpoint; remove it or name another") from error
            if stored_job != self.job:
                raise ValueError(
                    f"{path} holds work on other data or settings; remove it to start anew"
                )
            self.results, self.done = results, done

    def keep(self, parts: Any, results: Any) -> None:
        """Note the `results` of these `parts`, and write the file anew."""
        self.results[parts], self.done[parts] = results, True
        if self.path is not None:
            with replacing(self.path) as file:
                np.savez(file, job=self.job, results=self.results, done=self.done)
