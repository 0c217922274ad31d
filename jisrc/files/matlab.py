"""MATLAB's .mat files, up to format 7."""

import io
import sys
import warnings
from pathlib import Path
from typing import Any, BinaryIO

from numpy.exceptions import ComplexWarning
from scipy.io import loadmat, savemat
from scipy.io.matlab import MatWriteError, matfile_version, varmats_from_mat

# The length of the file's header, and the type code of a compressed variable.
HEADER_BYTES, COMPRESSED = 128, 15
# These fields of the header give the offset of the data of objects, and the file's byte order.
SUBSYSTEM, BYTE_ORDER = slice(116, 124), slice(126, 128)


def read_variables(path: Path, **options: Any) -> dict[str, Any]:
    found = loadmat(path, spmatrix=False, **options)
    return {name: value for name, value in found.items() if not name.startswith("__")}


def replace_variable(path: Path, name: str, value: Any, file: BinaryIO) -> None:
    """Copy the file, with `value` in place of the variable that is called `name`.

    SciPy cannot write all that it reads, so the other variables are copied byte for byte.
    """
    with path.open("rb") as old:
        header = bytearray(old.read(HEADER_BYTES))
        if header[BYTE_ORDER] != int.from_bytes(b"MI").to_bytes(2, sys.byteorder):
            return convert(path, name, value, file)
        variables = [(own, part.getvalue()[HEADER_BYTES:]) for own, part in varmats_from_mat(old)]
    subsystem, parts = int.from_bytes(header[SUBSYSTEM], sys.byteorder), list[bytes]()
    start = HEADER_BYTES
    for own, part in variables:
        if start == subsystem:
            header[SUBSYSTEM] = (HEADER_BYTES + sum(map(len, parts))).to_bytes(8, sys.byteorder)
        start += len(part)
        if own == name:
            compressed = int.from_bytes(part[:4], sys.byteorder) == COMPRESSED
            savemat(buffer := io.BytesIO(), {name: value}, do_compression=compressed)
            part = buffer.getvalue()[HEADER_BYTES:]
        parts.append(part)
    file.writelines([header, *parts])


def convert(path: Path, name: str, value: Any, file: BinaryIO) -> None:
    """Write all variables anew, as SciPy cannot add one to format 4 or a foreign byte order."""
    old = matfile_version(path)[0] == 0
    try:
        with warnings.catch_warnings(action="error", category=ComplexWarning):
            variables = read_variables(path, mat_dtype=not old) | {name: value}
        savemat(file, variables, format="4" if old else "5", long_field_names=not old)
    except (ComplexWarning, MatWriteError):
        raise ValueError(
            f"{path} is big-endian, so its complex numbers and functions cannot be kept; "
            "load it in MATLAB and save it again"
        ) from None
