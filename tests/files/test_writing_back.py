"""Whatever a table holds and however it is saved, filling it changes its holes and nothing else."""

import csv
import functools

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from jisrc.features.frames import filled_frame, read_training_frame
from tests.files.sources import open_source
from tests.reference import make_mixed_table

TABLE = make_mixed_table(24)[0].assign(id=[f"p{row}" for row in range(24)])
TEXTS = {
    "price": ["$1,200.50", "$3.25", "-$17.00"],
    "share": ["14.5%", "3%", "100%"],
    "visit": ["31.01.2024", "05.12.2023", "07.07.2020"],
    "time": ["1:05 PM", "11:30 AM", "12:00 AM"],
    "code": ["02139", "007", "10001"],
    "town": ['Łódź, "PL"', "=1+1", "two\nlines"],
    "agreed": ["Yes", "No", "No"],
}
seeds = st.integers(0, 2**32 - 1)


def holes_for(shape, seed):
    """The first three rows are whole."""
    return (np.random.default_rng(seed).random(shape) < 0.3) & (np.arange(shape[0]) > 2)[:, None]


def first_row(values):
    return np.where(np.isnan(values), values[0], values)


def fill(path, **choices):
    source, batch = open_source(path, **choices)
    source.complete(
        out := path.with_stem("out"), lambda part: np.tile(batch.values[0], (len(part.values), 1))
    )
    return out


@given(
    seeds,
    st.sampled_from(",;\t"),
    st.sampled_from(["", "NA", "?", "-999"]),
    st.sets(st.sampled_from([*TEXTS]), min_size=2),
)
def test_a_text_file(tmp_path_factory, seed, separator, mark, names):
    truth = pd.DataFrame({name: TEXTS[name] * 6 for name in sorted(names)})
    holes, path = holes_for(truth.shape, seed), tmp_path_factory.mktemp("text") / "a.csv"
    truth.mask(holes, mark).to_csv(path, sep=separator, index_label="id")
    with fill(path, missing=["-999"]).open(newline="", encoding="utf-8") as file:
        found = np.array(list(csv.reader(file, delimiter=separator)))
    assert found[1:, 1:].tolist() == np.where(holes, truth[:1], truth).tolist()


@given(seeds, st.sampled_from(["xlsx", "parquet", "csv"]))
def test_a_typed_table_in_a_file(tmp_path_factory, seed, kind):
    table = TABLE.drop(columns="stay" if kind == "xlsx" else [])
    holes = holes_for(table.shape, seed) & (table.columns != "id")
    folder, name = tmp_path_factory.mktemp("typed"), {"xlsx": "excel"}.get(kind, kind)
    expected = table.mask(holes).fillna(table.iloc[0].to_dict())
    for stem, frame in ("holed", table.mask(holes)), ("expected", expected):
        getattr(frame, f"to_{name}")(folder / f"{stem}.{kind}", index=False)
    read = functools.partial(
        getattr(pd, f"read_{name}"), **{"xlsx": {"engine": "openpyxl"}}.get(kind, {})
    )
    pd.testing.assert_frame_equal(
        read(fill(folder / f"holed.{kind}")), read(folder / f"expected.{kind}")
    )


@given(seeds, st.sampled_from([object, "pyarrow", None]))
def test_a_frame(seed, storage):
    table = TABLE.assign(born=TABLE["born"].dt.tz_localize("Asia/Tokyo")).set_axis([7] * 24)
    table = table.convert_dtypes(dtype_backend=storage) if storage == "pyarrow" else table
    table = table.astype(object) if storage is object else table
    holes = holes_for(table.shape, seed) & (table.columns != "id")
    reading = read_training_frame(table.mask(holes), True, None, None)
    found = filled_frame(reading, first_row(reading.rows.values))
    assert found.dtypes.equals(table.dtypes)
    cells = table.to_numpy(object)
    assert found.to_numpy(object).tolist() == np.where(holes, cells[0], cells).tolist()
