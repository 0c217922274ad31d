"""NumPy's .npy and .npz files, and MATLAB's .mat."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy import sparse

from jisrc.files.matlab import read_variables, replace_variable
from jisrc.files.table import Chunk, Table, check_bytes, numbered, unreadable, within_range
from jisrc.files.workbooks import unpacked_size

# The usual names of the array of samples, each with the name of the array of their labels.
NAMES = {"x": "y", "fea": "gnd"}


class Arrays(Table):
    """An array as a table, with each sample flattened to a row and any labels in a last column."""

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
        if self.label and (count := self.arrays[self.label].size) != len(rows):
            raise ValueError(f"{path} has {len(rows)} rows, but {count} labels")

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, len(self.rows), self.chunk_rows):
            end = min(start + self.chunk_rows, len(self.rows))
            flat = self.rows[start:end].reshape(end - start, -1)
            cells = pd.DataFrame(flat.astype(float), range(start + 1, end + 1))
            if self.label:
                labels = self.arrays[self.label].ravel()[start:end]
                cells[cells.shape[1]] = [np.ravel(label)[0].item() for label in labels]
            yield Chunk(cells, end / len(self.rows))

    def patched(self, patch: pd.DataFrame) -> np.ndarray:
        """A copy of the samples that the patch covers, with its values in the array's own type."""
        rows, values = (
            np.ascontiguousarray(self.rows[patch.index - 1]),
            patch.to_numpy(float, na_value=np.nan),
        )
        samples, places = np.nonzero(~np.isnan(values))
        if len(samples):
            new = within_range(values[samples, places], rows.dtype)
            rows.reshape(len(rows), -1)[samples, patch.columns[places]] = new
        return rows

    def rewrite(self, file: BinaryIO, patches: Iterable[pd.DataFrame]) -> None:
        blocks = map(self.patched, patches)
        if self.outputs == (".npy",):
            header = np.lib.format.header_data_from_array_1_0(self.rows)
            np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
            return file.writelines(block.tobytes() for block in blocks)
        rows = np.concatenate(list(blocks))
        if np.array_equal(rows, self.rows, equal_nan=True):
            file.write(self.path.read_bytes())
        elif self.outputs == (".npz",):
            replace_member(self.path, self.name, rows, file)
        else:
            new = sparse.csc_array(rows) if sparse.issparse(self.arrays[self.name]) else rows
            replace_variable(self.path, self.name, new, file)


def replace_member(path: Path, name: str, array: np.ndarray, file: BinaryIO) -> None:
    """Copy an .npz file, with `array` in place of the one that is called `name`."""
    np.save(buffer := io.BytesIO(), array)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w") as new:
        for member in old.infolist():
            replaced = member.filename.removesuffix(".npy") == name
            new.writestr(member, buffer.getbuffer() if replaced else old.read(member))


def read_arrays(path: Path) -> dict[str, Any]:
    """The file's arrays by name. An .npy file is memory-mapped, and the others are read whole."""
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
