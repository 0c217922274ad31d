"""Read what release 0.2.0 stored: model files of version 1, pickles and sweep checkpoints.

No other module knows of that release. A model file and a pickle both become `Record`s with the
names and fields of 0.2.0, and `upgrade` turns those into the records of `records.RECORDS`.

To move or rename a stored class or attribute, edit only `RECORDS`. If a record's fields change, or
what they mean, give it a function in `UPGRADES`. If an estimator gains a parameter, list it in
`NEW_PARAMETERS`. `PICKLED` describes files that exist, and never changes.
"""

import dataclasses
import functools
import inspect
import io
import operator
import os
import pickle
import pkgutil
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from joblib.compressor import _COMPRESSORS
from joblib.numpy_pickle import NumpyUnpickler
from sklearn.base import BaseEstimator, clone

import jisrc
from jisrc.estimators.base import PICKLE_MARK
from jisrc.estimators.records import ESTIMATORS, Record, from_record, map_records, record_class
from jisrc.features.encoding import fit_encoder
from jisrc.features.images import FEWEST_PIXELS
from jisrc.features.preprocessing import Preprocessor
from jisrc.features.scaling import common_scale, unit_ranges
from jisrc.features.schema import Schema, Typed
from jisrc.kernels.strata import Strata
from jisrc.recovery import METHODS

# The record that each class of 0.2.0 becomes, apart from the estimators, which keep their names. A
# named tuple is pickled without the names of its fields, so those follow.
PICKLED = {
    "jisrc.coding.dictionary.Dictionary": "Dictionary",
    "jisrc.dictionary.online.Learner": "Learner",
    "jisrc.dictionary.online.State": "LearnerState atoms gram cross steps",
    "jisrc.lowrank.folding.Prior": "Prior rows",
    "jisrc.lowrank.landmarks.Landmarks": "Landmarks positions rows mapping",
    "jisrc.lowrank.nonnegative.fitting.Sums": "Sums gram cross rows batches",
    "jisrc.recognition.completion.Recipe": "Recipe",
    "jisrc.recognition.model.Classifier": "Classifier",
    "jisrc.recognition.model.Form": "Form",
    "jisrc.recognition.model.Imputer": "Imputer",
    "jisrc.recognition.scaling.Scaling": "Scaling origin spans usable",
    "jisrc.recognition.warping.Warp": "Warp",
}
# The paths of the classifiers, as the checkpoint of a sweep has them.
SWEPT = {
    "ISRCClassifier": "jisrc.estimators.classifier.ISRCClassifier",
    "ISRCClassifierCV": "jisrc.estimators.classifier_cv.ISRCClassifierCV",
}
# Where other private names have gone. A `Solution` is pickled with these functions.
MOVED = {
    "jisrc.coding.solve._completed": "jisrc.lasso.solve:_completed",
    "jisrc.coding.solve._noise": "jisrc.lasso.solve:_noise",
    "jisrc.dictionary.sparse_atoms.Components": "jisrc.dictionary.spca:Components",
}

# The parameters that 0.2.0 lacked, with the values that its estimators get.
NEW_PARAMETERS: dict[str, dict[str, Any]] = {
    "ISRCClassifier": dict.fromkeys(["class_weight", "kinds", "missing_values"]),
    "ISRCClassifierCV": dict.fromkeys(["class_weight", "kinds", "missing_values"]),
    "ISRCImputer": dict.fromkeys(["kinds", "missing_values", "time", "bounds"])
    | {"raw": False, "add_indicator": False},
    "MatrixCompletion": {"offsets": None},
    "NMF": {"shrinkage": None},
    "RobustPCA": {"scale": False},
}
# The hyperparameters with which every classifier completed rows.
RECIPE = {"taper": 0.2, "noise": 0.03, "tau": 3.0, "gamma": 3.0, "supervised": False, "reach": 1.5}
# The earliest files have no warps.
NO_WARP = Record("Warp", {"columns": ()})

# How a pickle begins, also if `joblib.dump` has compressed it.
PICKLE_SIGNATURES = b"\x80", b"ccopy_reg", *(each.prefix for each in _COMPRESSORS.values())


def _classifier(fields: dict) -> dict:
    """The model kept its rows in the user's units, and its forms held the decision rule."""
    old, config = fields["model_"].fields, fields.get("recipe_", Record("Recipe", RECIPE))
    warp = from_record(old.get("warp", NO_WARP))
    rows = warp.apply_to_rows(old["rows"])
    scaling = unit_ranges(rows) if old["scale"] else common_scale(rows, old["known"])
    fewest = rows.shape[1] + 1 if old["scale"] else FEWEST_PIXELS
    if method := (form := old["forms"][0].fields).get("coder"):
        form["coder_settings"] = _old_sparsity(method, form["coder_settings"] or {}, rows)
    head = {"strata": Strata.of(old["of_atom"]), "rule": form["decision"]}
    model = {
        "preprocessor": Preprocessor(warp, scaling),
        "scaled": scaling.apply_to_rows(rows),
        "head": Record("ClassHead", head),
        "members": old["forms"],
        "robustness": Record("Robustness", {key: old[key] for key in ("loss", "delta", "refits")}),
        "scale": old["scale"],
        "imputer_config": config,
        "fills_in_logs": bool(old.get("filling_warp", NO_WARP).fields["columns"]),
        "fewest_to_rebuild": fewest if fields.get("scale") == "auto" else 0,
    }
    for history in fields.get("histories_", ()):
        history["inverse_temperature"] = history.pop("sharpness")
    return fields | {"model_": Record("Predictor", model), "recipe_": config}


def _form(fields: dict) -> Record:
    """The keys of a form's "settings" and its other fields told which coder it had."""
    settings, sparse, normalize = fields["settings"], fields["sparse"], fields["normalize"]
    if fields.get("landmarks"):
        kind, own = "LandmarkCoder", {"sparse": sparse, "n_landmarks": fields["landmarks"]}
        own |= {key: settings.get(key) for key in ("tau", "gamma", "shrinkage")}
    elif "offset" in settings:
        kind, own = "KernelCoder", settings | {"normalize": normalize}
        own |= {"sparse": sparse, "n_neighbors": fields["neighbours"]}
    elif fields.get("coder"):
        kind, own = "RecoveryCoder", {"normalize": normalize}
        own |= {"method": fields["coder"], "options": fields["coder_settings"] or {}}
    else:
        kind, own = "LassoCoder" if sparse else "RidgeCoder", settings | {"normalize": normalize}
    member = {"weights": fields["sharpness"], "outlier_threshold": fields["usual"]}
    return Record("Member", {"coder": Record(kind, own)} | member)


def _imputer(fields: dict) -> dict:
    """The model kept its rows in the user's units."""
    warp = from_record(fields.get("filling_warp", NO_WARP))
    scaling = unit_ranges(rows := warp.apply_to_rows(fields["rows"]))
    new = {"preprocessor": Preprocessor(warp, scaling), "scaled": scaling.apply_to_rows(rows)}
    return new | {"config": fields["recipe"], "strata": Strata.of(fields["of_atom"])}


def _matrix_completion(fields: dict) -> dict:
    """There were no offsets, no weighted penalties, and no bounds on new rows."""
    neutral = {"prior_": 0.0, "reach_": np.inf, "units_": 1.0, "typical_count_": None}
    return neutral | {"baseline_error_": np.nan} | fields


def _nmf(fields: dict) -> dict:
    """Nothing was shrunk towards the column means."""
    absent = dict.fromkeys(["code_prior", "calibration", "recent_rows"])
    return absent | {"shrinkage_": 0.0} | fields


def _robust_pca(fields: dict) -> dict:
    """Columns were not scaled, and no noise was estimated."""
    ones = np.ones(fields["n_features_in_"])
    return {"table_model": None, "scale_": ones, "noise_": 0 * ones} | fields


def _old_sparsity(method: str, settings: dict, atoms: Any) -> dict:
    """By default a pursuit took a tenth of the features, however few entries were observed."""
    pursuit = "n_nonzero_coefs" in inspect.signature(METHODS[method]).parameters
    if pursuit and settings.get("n_nonzero_coefs") is None and settings.get("noise") is None:
        atoms = atoms.fields["atoms"] if isinstance(atoms, Record) else atoms
        return settings | {"n_nonzero_coefs": max(np.shape(atoms)[1] // 10, 1)}
    return settings


# Each function takes the fields of a record of 0.2.0, in which the inner records are still old too.
# It returns the present fields, or a `Record` if the name changes. It is given no estimator that
# still needs a fit. The records in what it returns are upgraded next.
UPGRADES: dict[str, Callable[[dict], dict | Record]] = {
    "ISRCClassifier": _classifier,
    "ISRCClassifierCV": _classifier,
    "Form": _form,
    "Imputer": _imputer,
    "Recipe": functools.partial(Record, "ImputerConfig"),
    "MatrixCompletion": _matrix_completion,
    "NMF": _nmf,
    "RobustPCA": _robust_pca,
    "SparseCoder": lambda fields: _old_sparsity(fields["method"], fields, fields["dictionary"]),
    "DictionaryLearning": lambda fields: {"moments_": None} | fields,
    "Learner": lambda fields: {"fixed": True, "moments": None} | fields,
}


def upgrade(record: Record) -> Record:
    """A record of 0.2.0 as one of the present version, with all the records inside it."""
    name, fields = record.name, NEW_PARAMETERS.get(record.name, {}) | record.fields
    # A `SparseCoder` works without a fit.
    if name in UPGRADES and (
        name not in ESTIMATORS or {"n_features_in_", "dictionary"} & {*fields}
    ):
        new = UPGRADES[name](fields)
        name, fields = (new.name, new.fields) if isinstance(new, Record) else (name, new)
    return Record(name, map_records(upgrade, fields))


def with_encoder(record: Record) -> Record:
    """An upgraded ISRC estimator took every column as a number, and had no fences."""
    fields = record.fields
    if "model_" not in fields or "encoder_" in fields:
        return record
    rows, names = from_record(fields["model_"]).rows, fields.get("feature_names_in_")
    schema = Schema.of_numbers(rows.shape[1], None if names is None else names.tolist())
    encoder = fit_encoder(Typed(schema, rows), fenced=fields.get("scale") is not False)
    encoder = dataclasses.replace(encoder, fences=encoder.fences.unclipped())
    positions = {"sources_": np.arange(len(rows))} if "classes_" in fields else {}
    return Record(record.name, positions | fields | {"encoder_": encoder})


def migrate(path: str | os.PathLike) -> Any:
    """Open a pickle that was written with jisrc 0.2.0, and bring jisrc's objects in it up to date.

    **A pickle can run any code when it is opened, so migrate only files that you trust.** Then
    store each estimator with `save`, whose files are safe to open and stay readable.

    Parameters
    ----------
    path : str or path-like
        A file that `pickle.dump` or `joblib.dump` wrote. It is not changed. An estimator that
        a later release pickled is opened as it is.

    Returns
    -------
    object
        Whatever was pickled: an estimator, fitted or not, a `Dictionary`, or anything that holds
        them, such as a `Pipeline`, a `GridSearchCV` or a dict.

    Examples
    --------
    This is what 0.2.0 pickled for a `Dictionary`, whose class has since moved.

    >>> import pathlib, pickle, tempfile
    >>> from jisrc.estimators import migrate
    >>> state = pickle.dumps({"atoms": np.eye(2)}, protocol=2)[:-1]
    >>> old = b"cjisrc.coding.dictionary\\nDictionary\\n)\\x81" + state + b"b."
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "old.pickle").write_bytes(old)
    ...     migrate(f"{folder}/old.pickle").atoms
    array([[1., 0.],
           [0., 1.]])
    """
    content = Path(path).read_bytes()
    if content.startswith(b"PK"):
        raise ValueError(f"{path} is not a pickle. Open a model file with jisrc.estimators.load")
    for compressor in _COMPRESSORS.values():
        if content.startswith(compressor.prefix):
            content = compressor.decompressor_file(io.BytesIO(content)).read()
    # The third argument differs between releases of joblib, and None suits them all.
    unpickler = NumpyUnpickler if PICKLE_MARK.encode() in content else _OldUnpickler
    try:
        stored = unpickler(os.fspath(path), io.BytesIO(content), None).load()
    except (pickle.UnpicklingError, EOFError, LookupError, ValueError, struct.error) as error:
        raise ValueError(f"{path} is not a pickle, or it is damaged") from error
    # Only pickling reaches the records inside objects of any class, so they are swapped on the way
    # through a second pickle.
    _UpgradingPickler(upgraded := io.BytesIO()).dump(stored)
    return pickle.loads(upgraded.getbuffer())


class _Pickled(Record):
    """A stand-in for a class of 0.2.0, which collects the fields that a pickle gives it."""

    positional: tuple[str, ...]

    def __new__(cls, *values: Any) -> "_Pickled":
        record = super().__new__(cls)
        record.fields = dict(zip(cls.positional, values, strict=True))
        return record

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.fields = state


@functools.cache
def _stand_in(name: str, *positional: str) -> type:
    return type(name, (_Pickled,), {"name": name, "positional": positional})


class _OldUnpickler(NumpyUnpickler):
    """Reads the files of `pickle` and of `joblib` alike, with records for our stored classes."""

    def find_class(self, module: str, name: str) -> Any:
        if (path := f"{module}.{name}") in PICKLED:
            return _stand_in(*PICKLED[path].split())
        if module.startswith("jisrc.estimators.") and name in ESTIMATORS:
            return _stand_in(name)
        if path in MOVED:
            return pkgutil.resolve_name(MOVED[path])
        if module.startswith("jisrc."):
            # A public name, such as a result's class, stays in its package wherever its file goes.
            own = getattr(jisrc, module.split(".")[1], jisrc)
            for package in own, jisrc, jisrc.tuning:
                if name in getattr(package, "__all__", ()):
                    return getattr(package, name)
        return super().find_class(module, name)


class _UpgradingPickler(pickle.Pickler):
    """Writes the present object in place of each record."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, _Pickled):
            return record_class, (value.__name__,)
        if not isinstance(value, Record):
            return NotImplemented
        new = from_record(with_encoder(upgrade(value)))
        if isinstance(new, BaseEstimator):
            # Its state comes second, since a request for metadata in it may refer back to it.
            return object.__new__, (type(new),), new.__getstate__()
        return operator.getitem, ([new], 0)


def old_sweep_jobs(classifier: BaseEstimator) -> Iterator[tuple[BaseEstimator, bytes, dict]]:
    """The classifiers that a checkpoint of 0.2.0 may be for, each with its class and parameters.

    The last two are as that release put them into the checkpoint's digest. Its default was not to
    scale, so a sweep with the default is finished unscaled, as it was begun.
    """
    name = type(classifier).__name__
    described = f"<class '{SWEPT[name]}'>" if name in SWEPT else repr(type(classifier))
    new = NEW_PARAMETERS.get(name, {}).items()
    parameters = dict(item for item in classifier.get_params().items() if item not in new)
    yield classifier, described.encode(), parameters
    if parameters.get("scale") == "auto":
        yield from old_sweep_jobs(clone(classifier).set_params(scale=False))
