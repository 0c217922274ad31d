"""Each docstring in the API reference can stand alone in `help()`."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import jisrc

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
# A function that has its module's name is listed by its full path, with its public name as heading.
NAMES = [
    heading or path for path, heading in re.findall(r"::: (\S+)(?:\n.*heading: ([\w.]+))?", PAGE)
]
# These do plumbing, and no paper describes them.
UNPUBLISHED = {"prepare", "sharded", "stream", "save", "load", "migrate", "hold_out"}
# Users get these from a call, and do not make them.
RESULTS = {
    *("Classification", "Dictionary", "Solution", "Explanation", "Path", "Recovery", "Learner"),
    *("Columns", "Completion", "Factorisation", "Landmarks", "LowRank", "Separation", "Skeleton"),
    *("Estimate", "History", "Learned", "Pooled", "Validation"),
}


def find(name):
    package, last = name.rsplit(".", 1)
    return getattr(pkgutil.resolve_name(package), last)


def sections(target):
    parts = re.split(r"^(\w[\w ]*)\n-{4,}\n", inspect.getdoc(target), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def entries(section):
    """The type of each name in a section. An entry without a description is left out."""
    found = re.findall(r"^([*\w][*\w, ]*) : (.+)\n +\S", section, flags=re.MULTILINE)
    return {name.strip("* "): kind for names, kind in found for name in names.split(",")}


def assert_parameters_are_described(target):
    parameters = dict(inspect.signature(target).parameters)
    parameters.pop("self", None)
    described = entries(sections(target).get("Parameters", ""))
    assert set(described) >= set(parameters), target
    if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        assert set(described) == set(parameters), target
    for name, parameter in parameters.items():
        if parameter.default is not parameter.empty:
            stated = described[name].partition("default=")[2]
            assert stated, f"{target}: {name} has no default"
            if isinstance(parameter.default, str | float | int | None):
                assert eval(stated) == parameter.default, f"{target}: {name} has another default"


def test_the_reference_lists_every_public_name():
    packages = (
        jisrc,
        jisrc.dictionary,
        jisrc.estimators,
        jisrc.lowrank,
        jisrc.recovery,
        jisrc.tuning,
    )
    public = {
        f"{package.__name__}.{name}"
        for package in packages
        for name in package.__all__
        if callable(getattr(package, name))
    }
    assert public == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_docstring_stands_alone(name):
    target, short = find(name), name.rsplit(".", 1)[1]
    found = sections(target)
    assert "survey's" not in target.__doc__
    if short in RESULTS:
        fields = getattr(target, "_fields", None) or [f.name for f in dataclasses.fields(target)]
        assert set(entries(found["Attributes"])) >= {f for f in fields if not f.startswith("_")}
        return
    assert_parameters_are_described(target)
    assert ">>>" in found["Examples"]
    assert short in UNPUBLISHED or re.search(r"\((19|20)\d\d", found["References"])
    if hasattr(target, "fit"):
        assert entries(found["Attributes"])
        for method, function in inspect.getmembers(target, inspect.isfunction):
            ours = inspect.unwrap(function).__module__.startswith("jisrc.")
            if ours and not method.startswith("_"):
                assert_parameters_are_described(function)
                assert "Returns" in sections(function), method
    elif not inspect.isclass(target) and short not in ("save", "sharded"):
        assert {"Returns", "Yields"} & set(found)
