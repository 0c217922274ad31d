"""Write and read the model file: a zip of JSON and arrays, as docs/formats.md specifies it.

This module knows how values are written. The names of records and fields are in `records`, which
says what to do when a stored class changes, and `migration` brings version 1 up to date.
"""

import functools
import json
import math
import os
import zipfile
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jisrc.core.atomic import replacing
from jisrc.core.containers import unpack
from jisrc.estimators.constraints import check_parameters
from jisrc.estimators.migration import PICKLE_SIGNATURES, upgrade, with_encoder
from jisrc.estimators.records import (
    ESTIMATORS,
    Record,
    attributes,
    from_record,
    map_records,
    to_record,
)

FORMAT, VERSION, HEADER = "jisrc model", 2, "model.json"


def save(estimator: BaseEstimator, path: str | os.PathLike) -> None:
    """Write a fitted estimator to a model file, which holds only arrays and JSON.

    The file holds whatever the estimator keeps of its training rows, which for the classifiers and
    the imputer is all of them. If saving fails, an earlier file at `path` stays whole.

    Parameters
    ----------
    estimator : estimator
        Any fitted estimator of `jisrc.estimators`. A splitter given as `cv` and a generator given
        as `random_state` are stored as None.
    path : str or path-like
        The file to write. Its usual extension is `.jisrc`.

    Raises
    ------
    TypeError
        If the estimator is of another class, or a parameter is not data, such as a function.

    Examples
    --------
    >>> import tempfile, zipfile
    >>> from jisrc.estimators import SparseCoder, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(SparseCoder(np.eye(3)), f"{folder}/coder.jisrc")
    ...     with zipfile.ZipFile(f"{folder}/coder.jisrc") as archive:
    ...         archive.namelist()
    ['model.json', '0.npy']
    """
    record = to_record(estimator)
    if record is None or record.name not in ESTIMATORS:
        raise TypeError(f"only the classes of jisrc.estimators can be saved, got {estimator!r}")
    check_is_fitted(estimator)
    # `load` would refuse a file with a parameter that was made invalid after the fit.
    check_parameters(estimator)
    listed, parameters = attributes(record.name), estimator.get_params(deep=False)
    sections: dict[str, dict] = {"parameters": {}, "fitted": {}}
    arrays: list[np.ndarray] = []
    for name, value in record.fields.items():
        if name in ("cv", "random_state") and not isinstance(value, Integral):
            value = None
        section = "parameters" if listed.get(name) in parameters else "fitted"
        try:
            sections[section][name] = _encode(value, arrays)
        except TypeError as error:
            raise TypeError(
                f"the {name} of this {record.name} cannot be saved, as a model file holds only "
                f"data: {error}. Replace it, or pickle the estimator"
            ) from None
    header = {"format": FORMAT, "version": VERSION, "estimator": record.name}
    header |= {section: {"dict": fields} for section, fields in sections.items()}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(HEADER, json.dumps(header, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike) -> Any:
    """Read the estimator in a model file. None of the file's content is run as code.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or `jisrc fit` wrote, in this release or an earlier one.

    Returns
    -------
    estimator
        The fitted estimator, which gives the same answers as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, comes from a later format, or is no model file. For a pickle, see
        `migrate`.

    Examples
    --------
    >>> import tempfile
    >>> from jisrc.estimators import SparseCoder, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(SparseCoder(2 * np.eye(3)), f"{folder}/coder.jisrc")
    ...     coder = load(f"{folder}/coder.jisrc")
    >>> coder.inverse_transform([[1.0, 0.0, 3.0]])
    array([[2., 0., 6.]])
    """
    with Path(path).open("rb") as file:
        if file.peek().startswith(PICKLE_SIGNATURES):
            raise ValueError(
                f"{path} is not a jisrc model. If it is a pickle that you trust, open it with "
                "jisrc.estimators.migrate, and save the estimator"
            )
        try:
            archive = zipfile.ZipFile(file)
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("jisrc compresses nothing, so a file's size bounds its memory")
            header = json.loads(archive.read(HEADER))
            if header["format"] != FORMAT:
                raise ValueError("it has another format")
            if header["version"] > VERSION:
                fault = f"has format version {header['version']}, and needs a newer jisrc"
            elif mismatch := _mismatch(record := _read_record(header, archive)):
                fault = f"is damaged: {mismatch}"
            else:
                check_parameters(estimator := from_record(record))
                check_is_fitted(estimator)
                return estimator
        except Exception as error:
            raise ValueError(f"{path} is not a jisrc model, or it is damaged") from error
    raise ValueError(f"{path} {fault}")


def _read_record(header: dict, archive: zipfile.ZipFile) -> Record:
    """The file's estimator as a record of the present version."""

    @functools.cache
    def read_array(name: str) -> np.ndarray:
        with archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    parameters, fitted = _decode([header["parameters"], header["fitted"]], read_array)
    record = Record(header["estimator"], parameters | fitted)
    return with_encoder(upgrade(record) if header["version"] == 1 else record)


def _mismatch(estimator: Record) -> str | None:
    """What does not fit together in a file that was edited, and would fail or mislabel later."""
    fields, listed = estimator.fields, attributes(estimator.name)
    if unknown := [name for name in fields if name not in listed and not name.endswith("_")]:
        return f"{estimator.name} has no field {unknown[0]!r}"
    features = fields.get("n_features_in_")
    if "feature_names_in_" in fields and (names := len(fields["feature_names_in_"])) != features:
        return f"it names {names} features, but has {features}"
    if "components_" in fields and fields["components_"].shape[1:] != (features,):
        return f"its components do not have {features} features"
    if "model_" in listed:
        encoder = map_records(from_record, fields["encoder_"])
        if len(encoder.schema) != features or len(encoder.schema.names or encoder.used) != features:
            return f"its schema does not have {features} columns"
        features = len(encoder.of_feature)
        labels, sizes = (model := from_record(fields["model_"])).strata
        if model.scaled.shape != (len(labels), features) or len(np.bincount(labels)) != len(sizes):
            return f"its training rows do not have {features} features and a class each"
    if "classes_" in listed:
        classes, count = fields["classes_"], len(sizes)
        if classes.shape != (count,) or len(set(classes)) != count:
            return f"it must list {count} distinct classes, but has {classes.tolist()[:8]}"
    return None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON in which each object has one key, which says what it holds. Arrays go to `arrays`."""

    def encode_fields(fields: dict) -> dict:
        return {name: _encode(item, arrays) for name, item in fields.items()}

    if isinstance(value, np.number | np.bool_) and value.dtype.kind in "biuf":
        return {"scalar": _encode([value.dtype.name, value.item()], arrays)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    if record := to_record(value):
        return {record.name: encode_fields(record.fields)}
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"dict": encode_fields(value)}
    if isinstance(value, dict):
        return {"items": _encode([[*item] for item in value.items()], arrays)}
    if isinstance(value, list | tuple | range):
        items = [_encode(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if sparse.issparse(value):
        matrix = sparse.coo_array(value)
        return {"sparse": _encode([matrix.data, matrix.row, matrix.col, matrix.shape], arrays)}
    if type(value) is not np.ndarray:
        if not hasattr(value, "__array__") or isinstance(value, np.generic):
            raise TypeError(f"it has {value!r}")
        value = unpack(value)
    if value.dtype == object:
        return {"objects": _encode(value.tolist(), arrays)}
    # An array that two fields share is written once.
    number = next((place for place, kept in enumerate(arrays) if kept is value), len(arrays))
    arrays[number : number + 1] = [value]
    return {"array": f"{number}.npy"}


def _decode(value: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `_encode`, except that records stay plain data."""
    if isinstance(value, list):
        return [_decode(item, read_array) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if isinstance(content, dict):
        fields = {name: _decode(item, read_array) for name, item in content.items()}
        return fields if kind == "dict" else Record(kind, fields)
    match kind, _decode(content, read_array):
        case "array", name:
            return read_array(name)
        case "float", text:
            return float(text)
        case "scalar", [dtype, item] if np.dtype(dtype).kind in "biuf":
            return np.dtype(dtype).type(item)
        case "tuple", items:
            return tuple(items)
        case "items", items:
            return dict(items)
        case "objects", items:
            return np.array(items, object)
        case "sparse", [data, rows, columns, shape]:
            return sparse.coo_array((data, (rows, columns)), shape)
    raise ValueError(f"a value has the unknown kind {kind!r}")
