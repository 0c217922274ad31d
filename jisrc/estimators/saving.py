"""Fitted estimators in a file of arrays and JSON. Loading one runs none of its content."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jisrc.core.atomic import replacing
from jisrc.estimators.base import MaskedEstimator
from jisrc.estimators.classifier import ISRCClassifier
from jisrc.estimators.classifier_cv import ISRCClassifierCV
from jisrc.estimators.constraints import (
    check_parameters,
)
from jisrc.estimators.imputer import ISRCImputer
from jisrc.features.warping import Warp
from jisrc.recognition.completion import Recipe
from jisrc.recognition.model import Classifier, Form, Imputer

FORMAT, VERSION, HEADER = "jisrc model", 1, "model.json"
ESTIMATORS = {kind.__name__: kind for kind in (ISRCClassifier, ISRCClassifierCV, ISRCImputer)}
# The names and fields of these are part of the format.
RECORDS = {kind.__name__: kind for kind in (Classifier, Form, Imputer, Recipe, Warp)}


def save(estimator: MaskedEstimator, path: str | os.PathLike) -> None:
    """Write a fitted estimator, its training rows included. An earlier file stays whole on failure.

    A splitter given as `cv` and a generator given as `random_state` are stored as None.
    """
    if type(estimator) not in ESTIMATORS.values():
        raise TypeError(f"only {', '.join(ESTIMATORS)} can be saved, got {estimator!r}")
    check_is_fitted(estimator)
    parameters, arrays = estimator.get_params(), dict[str, np.ndarray]()
    for name in {"cv", "random_state"} & set(parameters):
        parameters[name] = (
            parameters[name] if isinstance(parameters[name], int | np.integer) else None
        )
    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    header = {"format": FORMAT, "version": VERSION, "estimator": type(estimator).__name__}
    header |= {"parameters": _encode(parameters, arrays), "fitted": _encode(fitted, arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(HEADER, json.dumps(header, indent=1))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike) -> Any:
    """The estimator that `save` or `jisrc fit` wrote. Raises ValueError for any other file."""
    with Path(path).open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("jisrc compresses nothing, so a file's size bounds its memory")
            header = json.loads(archive.read(HEADER))
            if header["format"] == FORMAT and header["version"] > VERSION:
                fault = f"has format version {header['version']}, and needs a newer jisrc"
            elif mismatch := _mismatch(estimator := _rebuild(header, archive)):
                fault = f"is damaged: {mismatch}"
            else:
                return estimator
        except Exception as error:
            raise ValueError(f"{path} is not a jisrc model, or it is damaged") from error
    raise ValueError(f"{path} {fault}")


def _rebuild(header: dict, archive: zipfile.ZipFile) -> Any:
    estimator = ESTIMATORS[header["estimator"]](**_decode(header["parameters"], archive))
    fitted = _decode(header["fitted"], archive)
    estimator.__dict__.update({name: value for name, value in fitted.items() if name.endswith("_")})
    check_parameters(estimator)
    if header["format"] != FORMAT:
        raise ValueError("it has another format")
    return estimator


def _mismatch(estimator: Any) -> str | None:
    """What does not fit together in a file that was edited, and would fail or mislabel later."""
    model, features = estimator.model_, estimator.n_features_in_
    if model.rows.shape != (len(model.of_atom), features):
        return f"its training rows do not have {features} features and a class each"
    if (names := len(getattr(estimator, "feature_names_in_", range(features)))) != features:
        return f"it names {names} features, but has {features}"
    if isinstance(model, Classifier):
        listed, count = estimator.classes_, len(model.classes.sizes)
        if listed.shape != (count,) or len(set(listed)) != count:
            return f"it must list {count} distinct classes, but has {listed.tolist()[:8]}"
    return None


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON in which each object has one key, which says what it holds."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"array": name}
    if isinstance(value, np.ndarray | tuple):
        kind = "tuple" if isinstance(value, tuple) else "objects"
        return {kind: [_encode(item, arrays) for item in value]}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict) or type(value) in RECORDS.values():
        kind, items = type(value).__name__, value
        if not isinstance(value, dict):
            items = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {kind: {name: _encode(item, arrays) for name, item in items.items()}}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "array":
        with archive.open(content) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if kind in ("tuple", "objects"):
        items = _decode(content, archive)
        return tuple(items) if kind == "tuple" else np.array(items, object)
    fields = {name: _decode(item, archive) for name, item in content.items()}
    return fields if kind == "dict" else RECORDS[kind](**fields)
