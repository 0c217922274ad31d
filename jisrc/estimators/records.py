"""The names in the model file, apart from the classes that hold them in memory.

A stored object is a `Record`: a name and plain fields. `RECORDS` says which class each record
becomes, and docs/formats.md describes the same table for users. Files must keep opening, so:

- If you move or rename a private class, change its path in `RECORDS`, and leave the record's name.
- If you rename an attribute, write its field as `stored_name=new_attribute`.
- If you add, drop or redefine a field, change `RECORDS` and docs/formats.md, and have the
  functions of `migration` turn the old records into the new ones. Once a version of the format has
  been released, such a change also needs a new `saving.VERSION`.
"""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

# Any estimator may have these. `layout_` is the command line's note of the columns and rows.
COMMON_FIELDS = "n_features_in_ feature_names_in_ output=_sklearn_output_config layout_"

# The fields of each class of `jisrc.estimators`: its parameters, and then its fitted attributes.
ESTIMATORS = {
    "ISRCClassifier": """tau loss delta refits penalty metric shrinkage kernel gamma n_neighbors
        n_landmarks coder coder_params atoms n_atoms repair decision scale normalize temperature
        class_weight kinds missing_values reject_below reject_label tol max_iter
        encoder_ model_ classes_ recipe_ tau_ sources_ n_iter_""",
    "ISRCClassifierCV": """p cv loss n_steps random_state class_weight kinds missing_values
        reject_below reject_label tol max_iter
        encoder_ model_ classes_ recipe_ forms_ tau_ shrinkage_ gamma_ temperature_ scale_
        best_score_ validation_ recall_ sources_ histories_ n_iter_""",
    "ISRCRegressor": """p cv n_steps random_state kinds missing_values
        encoder_ model_ recipe_ forms_ scale_ best_score_ validation_ sources_ histories_
        n_iter_""",
    "ISRCImputer": """p cv random_state kinds missing_values time bounds raw add_indicator tol
        max_iter
        encoder_ model_ recipe_ error_ scale_ n_iter_ timing=_timing group_column=_group_column
        holed=_holed""",
    "CellCleaner": "threshold kinds missing_values random_state encoder_ cleaner=model_ n_iter_",
    "CUR": """n_components n_rows selection random_state
        components_ prior_ rows_ columns_ C_ U_ R_""",
    "DictionaryLearning": """n_components method alpha n_nonzero_coefs max_iter batch_size
        random_state
        components_ mean_ moments_ learner_ alpha_ n_iter_ converged_""",
    "LowRankClustering": """n_clusters method alpha tol max_iter random_state
        labels_ representation_ affinity_matrix_ n_iter_ converged_""",
    "MatrixCompletion": """method rank alpha noise side scale offsets tol max_iter random_state
        components_ embedding_ scaling_ units_ reach_ prior_ penalty_ typical_count_ rank_ alpha_
        error_ baseline_error_ n_iter_ converged_""",
    "NMF": """n_components variant solver beta_loss alpha_W alpha_H l1_ratio shrinkage
        variant_params init tol max_iter random_state
        components_ embedding_ n_components_ reconstruction_err_ shrinkage_ sums_ code_prior=_prior
        calibration=_calibration recent_rows=_recent n_iter_ converged_""",
    "Nystroem": """kernel gamma coef0 degree kernel_params n_components selection rank optimal
        random_state
        components_ component_indices_ landmarks_ prior_ _n_features_out""",
    "RobustPCA": """method alpha noise softness rank share scale tol max_iter
        components_ singular_values_ low_rank_ sparse_ scale_ noise_ rank_ alpha_ table_model=_table
        n_iter_ converged_""",
    "SparseCoder": """dictionary method n_nonzero_coefs alpha noise positive method_params tol
        max_iter
        n_iter_""",
    "TruncatedSVD": """n_components algorithm n_iter random_state
        components_ singular_values_ prior_""",
}

# Each record's class, as a path below `jisrc`, and its fields. A class is imported only when it is
# needed.
RECORDS = {
    **{name: (f"estimators:{name}", f"{own} {COMMON_FIELDS}") for name, own in ESTIMATORS.items()},
    "Predictor": (
        "prediction.model:Predictor",
        """preprocessor scaled head members robustness scale imputer_config fills_in_logs
        fewest_to_rebuild""",
    ),
    "ColumnPredictor": (
        "prediction.column_model:ColumnPredictor",
        "preprocessor scaled mask weights columns embedding members calibration head",
    ),
    "RidgeFit": ("prediction.column_model:RidgeFit", "coder landmarks local linear constant"),
    "ColumnKernel": (
        "kernels.columns.kernel:ColumnKernel",
        "near additive height noise",
    ),
    "Ramps": (
        "kernels.columns.ramps:Ramps",
        "sources columns kinds origins spans centres scales conditional holed",
    ),
    "Conditional": (
        "kernels.columns.holes:Conditional",
        "precision root inverse_root variances shrinkage n_steps",
    ),
    "Components": ("kernels.columns.components:Components", "centre spreads factors noise scales"),
    "ClassCalibration": ("validation.calibration:ClassCalibration", "blend coefficients offsets"),
    "NumberCalibration": (
        "validation.calibration:NumberCalibration",
        "blend centre spread slopes doubts sizes levels factors",
    ),
    "NumberHead": ("prediction.number_head:NumberHead", "targets errors"),
    "ClassHead": ("prediction.class_head:ClassHead", "strata rule class_weights"),
    "Member": ("prediction.model:Member", "coder weights outlier_threshold"),
    "Robustness": ("prediction.model:Robustness", "loss delta refits"),
    "Imputer": ("imputation.model:Imputer", "preprocessor scaled config strata room mask"),
    "CellModel": (
        "imputation.cells.model:CellModel",
        "encoder values groups context patterns seed fits",
    ),
    "Context": ("imputation.cells.context:Context", "columns plains ramps slopes"),
    "Plain": ("imputation.cells.gaussians:Plain", "preprocessor centre gaussian"),
    "ColumnFit": ("imputation.cells.model:ColumnFit", "regression head errors"),
    "Regression": ("imputation.cells.column:Regression", "target kernels parts"),
    "Head": ("imputation.cells.target:Head", "target calibration errors"),
    "Target": ("imputation.cells.target:Target", "classes centre spread support warp mean bounds"),
    "LevelClasses": ("imputation.distributions:Classes", "levels of_level fractions"),
    "Errors": ("imputation.distributions:Errors", "centres scales errors"),
    "TableCleaner": ("imputation.cleaning.tables:TableCleaner", "encoder fences passes"),
    "Pass": ("imputation.cleaning.tables:Pass", "model marginals"),
    "Marginal": ("imputation.cleaning.odds:Marginal", "quantiles resolution signed unruly"),
    "DenseCleaner": (
        "imputation.cleaning.dense:DenseCleaner",
        "encoder scaling rows digests sizes factors",
    ),
    "Timing": ("imputation.cells.filler:Timing", "column times groups fits"),
    "SeriesFit": ("imputation.cells.filler:SeriesFit", "model head errors"),
    "SeriesModel": (
        "imputation.series.model:SeriesModel",
        """step mean spread usual_change periods kernel_weights line_weight usual_news least_known
        row_weights scale_weights""",
    ),
    "ImputerConfig": ("imputation.model:ImputerConfig", "taper noise tau gamma supervised reach"),
    "LassoCoder": ("kernels.linear:LassoCoder", "tau loss delta normalize"),
    "RidgeCoder": ("kernels.linear:RidgeCoder", "tau normalize"),
    "RecoveryCoder": ("kernels.linear:RecoveryCoder", "method options normalize"),
    "KernelCoder": (
        "kernels.kernel:KernelCoder",
        "shrinkage separation relevance spread tau gamma offset normalize sparse n_neighbors",
    ),
    "LandmarkCoder": ("kernels.landmarks:LandmarkCoder", "n_landmarks tau gamma shrinkage sparse"),
    "Strata": ("kernels.strata:Strata", "of_row sizes"),
    "Encoder": ("features.encoding:Encoder", "schema of_feature levels fences bounds raw"),
    "Fences": (
        "features.fences:Fences",
        "lowest highest low high low_code high_code tiny floor ceiling",
    ),
    "Schema": ("features.schema:Schema", "names fields of_column sizes conventions"),
    "Field": ("features.schema:Field", "kind spelling given"),
    "NumberSpelling": (
        "features.spelling.numbers:NumberSpelling",
        "typed decimal thousands places prefix suffix negative exponent scale",
    ),
    "BooleanSpelling": ("features.spelling.booleans:BooleanSpelling", "cells"),
    "DateSpelling": (
        "features.spelling.dates:DateSpelling",
        "cell form padded joint clock zone offset first_year",
    ),
    "DurationSpelling": ("features.spelling.durations:DurationSpelling", "cell clock days"),
    "Clock": ("features.spelling.durations:Clock", "hour_digits second_digits half"),
    "TextSpelling": ("features.spelling.texts:TextSpelling", "numbers nested"),
    "Conventions": ("features.spelling.base:Conventions", "decimal day_first semicolons"),
    "Continuous": ("features.kinds.numbers:Continuous", "decimals"),
    "Whole": ("features.kinds.numbers:Whole", "is_clock"),
    "Boolean": ("features.kinds.numbers:Boolean", ""),
    "Category": ("features.kinds.categories:Category", "levels"),
    "Ordered": ("features.kinds.categories:Ordered", "levels"),
    "Date": ("features.kinds.times:Date", "step earliest latest months"),
    "Duration": ("features.kinds.times:Duration", "step earliest latest dawn"),
    "Tick": ("features.kinds.tick:Tick", ""),
    "Identifier": ("features.kinds.identifier:Identifier", ""),
    "Text": ("features.kinds.text:Text", ""),
    "Empty": ("features.kinds.text:Empty", ""),
    "Preprocessor": ("features.preprocessing:Preprocessor", "warp scaling"),
    "Warp": ("features.warping:Warp", "columns centres widths lowest highest"),
    "Scaling": ("features.scaling:Scaling", "origin spans usable"),
    "Dictionary": ("lasso.dictionary:Dictionary", "atoms"),
    "Learner": ("dictionary.online:Learner", "state unit alpha positive fixed moments"),
    "LearnerState": ("dictionary.online:State", "atoms gram cross steps"),
    "Moments": ("dictionary.moments:Moments", "rows counts means deviations"),
    "Landmarks": ("lowrank.sketching.nystroem:Landmarks", "positions rows mapping"),
    "Prior": ("lowrank.projection:Prior", "rows weight"),
    "CodePrior": ("lowrank.nonnegative.coding:CodePrior", "centre spreads factors noise"),
    "Sums": ("lowrank.nonnegative.online:Sums", "gram cross rows batches"),
    "Weighted": ("lowrank.nonnegative.model:Weighted", "values weights"),
    "TableModel": (
        "lowrank.robust.tables:TableModel",
        "scaling offsets directions penalties delta",
    ),
}


class Record:
    """A stored object as plain data: its name in `RECORDS`, and its fields by stored name."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.name, self.fields = name, fields


def record_class(name: str) -> type:
    """The class that a record becomes."""
    return pkgutil.resolve_name(f"jisrc.{RECORDS[name][0]}")


def attributes(name: str) -> dict[str, str]:
    """The attribute that holds each of a record's fields."""
    fields = RECORDS[name][1].split()
    return {field.partition("=")[0]: field.rpartition("=")[2] for field in fields}


def to_record(value: object) -> Record | None:
    """`value` as a record whose fields are still objects, or None if its class is not stored."""
    for name, (path, _) in RECORDS.items():
        if path.endswith(f":{type(value).__name__}") and record_class(name) is type(value):
            listed = attributes(name)
            # A user may have attached fitted attributes of their own.
            own = [key for key in getattr(value, "__dict__", ()) if key.endswith("_")]
            listed |= {key: key for key in own if key not in listed.values()}
            fields = {key: getattr(value, at) for key, at in listed.items() if hasattr(value, at)}
            return Record(name, fields)
    return None


def from_record(record: Record) -> Any:
    """The object that a record stands for, with those of all the records inside it."""
    kind, listed = record_class(record.name), attributes(record.name)
    fields = map_records(from_record, record.fields)
    values = {listed.get(key, key): value for key, value in fields.items()}
    if record.name not in ESTIMATORS:
        return kind(**values)
    parameters = inspect.signature(kind).parameters
    estimator = kind(**{key: values.pop(key) for key in parameters if key in values})
    vars(estimator).update(values)
    return estimator


def map_records(function: Callable[[Record], Any], value: Any) -> Any:
    """`value` with `function` applied to the outermost records in its lists, tuples and dicts."""
    if type(value) is dict:
        return {key: map_records(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_records(function, item) for item in value)
    return function(value) if isinstance(value, Record) else value
