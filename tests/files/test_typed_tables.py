"""Parquet, .mat and .npz files keep their types, and all that is not a hole."""

import io
import struct
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse
from scipy.io import loadmat, savemat, whosmat

from jisrc.files.formats import open_table
from jisrc.files.table import Clues
from tests.files.sources import open_source

X = np.array([[1.5, 0], [np.nan, 4], [2.5, 0]])
FILLED = np.nan_to_num(X, nan=9.5)


def source_of(path, training=None, **choices):
    return open_source(path, training, **choices)[0]


def filled(path, value=9.5):
    out = path.with_stem("out")
    source_of(path, kinds=["last=continuous"]).complete(
        out, lambda batch: np.full(batch.values.shape, value)
    )
    return out


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([70, 12, 31], name="patient"), ["70", "12", "31"]),
        (pd.Index([0.25, 0.5, 0.5]), ["0.25", "0.5", "0.5"]),
        (pd.RangeIndex(10, 16, 2, name="patient"), ["10", "12", "14"]),
        (pd.MultiIndex.from_arrays([[7, 7, 8], [1, 2, 1]], names=["who", "visit"]), list("778")),
        (pd.Index([b"\xff", b"\xfe", b"ok"]), ["ff", "fe", "ok"]),
        (pd.RangeIndex(3), ["1", "2", "3"]),
    ],
)
def test_a_pandas_index_names_the_rows_and_is_no_feature(tmp_path, index, expected):
    frame = pd.DataFrame(X, index, ["a", "b"])
    frame.assign(kind=[1, 2, 1]).to_parquet(tmp_path / "train.parquet")
    frame.to_parquet(tmp_path / "test.parquet")
    training = source_of(tmp_path / "train.parquet", label="last")
    assert (training.layout.features, training.layout.label) == (["a", "b"], "kind")
    assert open_source(tmp_path / "train.parquet", label="last")[1].identifiers == expected
    assert open_source(tmp_path / "test.parquet", training)[1].identifiers == expected
    found = pd.read_parquet(filled(tmp_path / "test.parquet"))
    pd.testing.assert_frame_equal(found, frame.fillna(9.5))


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (pa.decimal128(3, 2), 12, Decimal("9.99")),
        (pa.decimal128(3, 2), -9.996, Decimal("-9.99")),
        (pa.decimal128(38, 2), 1e40, Decimal("9" * 36 + ".99")),
        (pa.decimal128(3, 2), 1.236, Decimal("1.24")),
        (pa.int8(), 300, 127),
        (pa.uint8(), -3, 0),
        (pa.int64(), 1e30, 2**63 - 1),
        (pa.float32(), 1e300, np.finfo("f4").max),
        (pa.string(), 1700000000144, "1700000000144"),
    ],
)
def test_a_parquet_column_gets_the_nearest_value_of_its_type(tmp_path, kind, value, expected):
    column = pa.array([1.0, None, 2.0]).cast(kind)
    table = pa.table({"a": X[:, 1], "b": column})
    parquet.write_table(table, tmp_path / "a.parquet", compression="zstd")
    found = parquet.read_table(out := filled(tmp_path / "a.parquet", value))
    assert found["b"].to_pylist() == [column[0].as_py(), expected, column[2].as_py()]
    assert found.schema == table.schema
    assert parquet.read_metadata(out).row_group(0).column(0).compression == "ZSTD"


def variable(name, matlab_class, stored_type, data, order="="):
    """A 1×1 variable of a .mat file, whose class may differ from the type of its bytes."""

    def element(kind, content):
        return struct.pack(f"{order}II", kind, len(content)) + content + bytes(-len(content) % 8)

    flags, shape = struct.pack(f"{order}II", matlab_class, 0), struct.pack(f"{order}ii", 1, 1)
    parts = element(6, flags), element(5, shape), element(1, name), element(stored_type, data)
    return element(14, b"".join(parts))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_the_other_variables_of_a_mat_file_keep_their_bytes(tmp_path, container, compressed):
    others = {
        "flags": np.array([True]),
        "z": 1j,
        "meta": {"a_field_name_of_more_than_31_letters": 1},
    }
    savemat(rest := io.BytesIO(), others, long_field_names=True)
    # MATLAB stores a whole double as a byte, and its objects in a last variable with no name.
    objects = variable(b"", 9, 2, b"\1")
    rest = rest.getvalue()[128:] + variable(b"count", 6, 2, b"\7") + objects
    savemat(path := tmp_path / "a.mat", {"X": container(X)}, do_compression=compressed)
    content = bytearray(path.read_bytes() + rest)
    content[116:124] = (len(content) - len(objects)).to_bytes(8, sys.byteorder)
    path.write_bytes(content)

    written = (out := filled(path)).read_bytes()
    assert whosmat(out) == whosmat(path)
    assert written.endswith(rest)
    assert written[int.from_bytes(written[116:124], sys.byteorder) :] == objects
    np.testing.assert_array_equal(
        sparse.csc_array(loadmat(out, spmatrix=False)["X"]).toarray(), FILLED
    )


def test_old_mat_files_keep_their_classes(tmp_path):
    savemat(path := tmp_path / "a.mat", {"X": X, "z": 1j}, format="4")
    found = loadmat(filled(path))
    assert (found["X"].tolist(), found["z"].item()) == (FILLED.tolist(), 1j)
    header = b"MATLAB 5.0".ljust(124) + b"\1\0MI"
    samples = variable(b"X", 6, 9, struct.pack(">d", np.nan), ">")
    path.write_bytes(header + samples + variable(b"count", 6, 2, b"\7", ">"))
    open_table(path, Clues()).save(out := tmp_path / "out.mat", [pd.DataFrame([[9.5]], [1])])
    assert whosmat(out) == [("X", (1, 1), "double"), ("count", (1, 1), "double")]


def test_an_npz_file_keeps_its_other_arrays_and_its_compression(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", X=X.astype("f2"))
    with zipfile.ZipFile(path, "a") as archive, archive.open("file.npy", "w") as member:
        np.save(member, ["a.png", "b.png", "c.png"])
    with np.load(filled(path, 1e9)) as found:
        assert found["X"][1].tolist() == [65504, 4]
        assert found["file"].tolist() == ["a.png", "b.png", "c.png"]
        assert found.zip.getinfo("X.npy").compress_type == zipfile.ZIP_DEFLATED
