"""One table with holes in many containers, and tables with a column of times."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

_generator = np.random.default_rng(0)
WHOLE = (_generator.random((30, 2)) @ _generator.random((2, 6)) * 50).round()
HOLES = _generator.random(WHOLE.shape) < 0.15
WITH_NAN = np.where(HOLES, np.nan, WHOLE)
MASKED = np.ma.array(np.where(HOLES, 9999, WHOLE).astype(int), mask=HOLES)
FRAME = pd.DataFrame(WITH_NAN, columns=list("abcdef"))


def polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


FORMS = {
    "masked array": lambda: MASKED,
    "list of masked rows": lambda: list(MASKED),
    "lists with the masked constant": lambda: [list(row) for row in MASKED],
    "lists with None": MASKED.tolist,
    "list of nullable Series": lambda: [row for _, row in FRAME.astype("Int64").iterrows()],
    "objects with NA": lambda: np.where(HOLES, pd.NA, WHOLE.astype(object)),
    "objects with None": lambda: np.where(HOLES, None, WHOLE),
    "object frame": lambda: FRAME.astype("Int64").astype(object),
    "nullable frame": lambda: FRAME.astype("Int64"),
    "Arrow-backed frame": lambda: FRAME.astype("Int64").astype("int64[pyarrow]"),
    "sparse frame": lambda: FRAME.astype(pd.SparseDtype(float, np.nan)),
    "mixed frame": lambda: FRAME.astype({"a": "Int8", "b": object, "c": pd.SparseDtype(float)}),
    "Arrow table": lambda: pa.Table.from_pandas(FRAME.astype("Int64")),
    "polars frame": lambda: polars(FRAME.astype("Int64")),
}


def beside_numbers(times):
    return pd.DataFrame({"size": [1.0, 2.0, 3.0], "when": times})


SPANS = pd.to_timedelta([1, None, 3], unit="D")
DATES = SPANS + pd.Timestamp("2020-01-01")
TIMES = {
    "durations alone": lambda: pd.DataFrame({"when": SPANS, "again": SPANS}),
    "durations": lambda: beside_numbers(SPANS),
    "dates": lambda: beside_numbers(DATES),
    "dates with a zone": lambda: beside_numbers(DATES.tz_localize("UTC")),
    "dates as objects": lambda: beside_numbers(DATES).astype(object),
    "Arrow-backed dates": lambda: beside_numbers(DATES.astype("timestamp[ns][pyarrow]")),
    "Arrow table": lambda: pa.Table.from_pandas(beside_numbers(SPANS)),
    "polars frame": lambda: polars(beside_numbers(DATES)),
}
