"""Keep a long job's finished parts in a file, so that it can go on after it is killed."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from jisrc.core.atomic import replacing


class Checkpoint:
    """`results` has a row for each part, and `done` says which are known. With no `path`, none are.

    The file serves only the same job, as the arrays and settings in `job` describe it.
    """

    def __init__(self, path: str | os.PathLike | None, shape: tuple, *job: Any) -> None:
        self.path, self.results, self.done = path, np.zeros(shape), np.zeros(shape[0], bool)
        if path is None:
            return
        digest = hashlib.sha256(repr(shape).encode())
        for part in job:
            array = isinstance(part, np.ndarray)
            digest.update(np.ascontiguousarray(part).data if array else repr(part).encode())
        self.job = digest.hexdigest()
        if Path(path).exists():
            try:
                with np.load(path) as file:
                    job_there, results, done = file["job"], file["results"], file["done"]
            except Exception as error:
                raise ValueError(f"{path} is no checkpoint; remove it or name another") from error
            if job_there != self.job:
                raise ValueError(
                    f"{path} holds work on other data or settings; remove it to start anew"
                )
            self.results, self.done = results, done

    def keep(self, parts: Any, results: Any) -> None:
        self.results[parts], self.done[parts] = results, True
        if self.path is not None:
            with replacing(self.path) as file:
                np.savez(file, job=self.job, results=self.results, done=self.done)
