"""NumPy's .npy and .npz files, and MATLAB's .mat."""

import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy import sparse

from jisrc.core.atomic import replacing
from jisrc.files.matlab import read_variables, replace_variable
from jisrc.files.table import Chunk, Patch, Table, check_bytes, numbered, unreadable, within_range
from jisrc.files.workbooks import unpacked_size

# The usual names for the rows, each with that for their labels.
NAMES = {"x": "y", "fea": "gnd"}


class Arrays(Table):
    """Each sample is flattened. The labels, if there are any, make the last column."""

    named = False

    def __init__(self, path: Path) -> None:
        self.path, self.outputs = path, (path.suffix.lower(),)
        self.arrays = read_arrays(path)
        known = {name.lower(): name for name in self.arrays}
        found = [known[name] for name in NAMES if name in known] or list(self.arrays)
        if len(found) != 1:
            raise ValueError(
                f"{path} has the arrays {found}; call the samples, and nothing else, X or fea"
            )
        self.name, self.label = found[0], known.get(NAMES.get(found[0].lower(), ""))
        rows = self.arrays[self.name]
        if sparse.issparse(rows):
            check_bytes(path, 8 * rows.shape[0] * rows.shape[1])
        self.rows = rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
        if rows.ndim < 2 or not rows.size or rows.dtype.kind not in "biuf":
            raise ValueError(
                f"{path} must hold rows of real numbers, but has {rows.dtype} {rows.shape}"
            )
        self.names = numbered(rows[0].size) + ([self.label] if self.label else [])
        if self.label and self.arrays[self.label].size != len(rows):
            raise ValueError(
                f"{path} has {len(rows)} rows, but {self.arrays[self.label].size} labels"
            )

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, len(self.rows), self.chunk_rows):
            rows = self.rows[start : start + self.chunk_rows]
            end = start + len(rows)
            cells = pd.DataFrame(
                rows.reshape(len(rows), -1).astype(float), range(start + 1, end + 1)
            )
            if self.label:
                labels = self.arrays[self.label].ravel()[start:end]
                cells[cells.shape[1]] = [np.ravel(label)[0].item() for label in labels]
            yield Chunk(cells, end / len(self.rows))

    def rewrite(self, out: Path, patches: Iterable[Patch]) -> None:
        def filled() -> Iterator[np.ndarray]:
            for chunk, columns, values in patches:
                rows = np.array(
                    self.rows[chunk.cells.index[0] - 1 : chunk.cells.index[-1]], order="C"
                )
                flat, (samples, places) = rows.reshape(len(rows), -1), np.nonzero(~np.isnan(values))
                if len(samples):
                    flat[samples, np.array(columns)[places]] = within_range(
                        values[samples, places], rows.dtype
                    )
                yield rows

        with replacing(out) as file:
            if self.outputs == (".npy",):
                header = np.lib.format.header_data_from_array_1_0(self.rows)
                np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
                file.writelines(rows.tobytes() for rows in filled())
                return
            rows = np.concatenate(list(filled()))
            if np.array_equal(rows, self.rows, equal_nan=True):
                with self.path.open("rb") as old:
                    shutil.copyfileobj(old, file)
            elif self.outputs == (".npz",):
                replace_member(self.path, self.name, rows, file)
            else:
                was_sparse = sparse.issparse(self.arrays[self.name])
                new = sparse.csc_array(rows) if was_sparse else rows
                replace_variable(self.path, self.name, new, file)


def replace_member(path: Path, name: str, array: np.ndarray, file: BinaryIO) -> None:
    """Copy an .npz file with one new array."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w") as new:
        for member in old.infolist():
            entry = zipfile.ZipInfo(member.filename, member.date_time)
            entry.compress_type = member.compress_type
            with new.open(entry, "w", force_zip64=True) as content:
                if member.filename.removesuffix(".npy") == name:
                    np.lib.format.write_array(content, array)
                else:
                    content.write(old.read(member))


def read_arrays(path: Path) -> dict[str, Any]:
    kind = path.suffix.lower()
    if kind != ".npy":
        check_bytes(path, unpacked_size(path))
    try:
        if kind == ".npy":
            return {"X": np.lib.format.open_memmap(path, "r")}
        if kind == ".npz":
            with path.open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
                return dict(file)
        return read_variables(path)
    except NotImplementedError:
        raise ValueError(f"{path} is in MATLAB's format 7.3; save it with -v7") from None
    except Exception as error:  # each reader has errors of its own for a damaged file
        raise unreadable(path, kind, error) from None
