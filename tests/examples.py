"""Find and run the examples in the docstrings."""

import ast
import doctest
import importlib
import re
from pathlib import Path

import numpy as np

from jisrc.recovery import METHODS

ROOT = Path(__file__).parent.parent


def count_examples(path):
    """How many docstrings in a source file have an example, be it only in their shared text."""
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    kinds = ast.Module, ast.ClassDef, ast.FunctionDef
    texts = [ast.get_docstring(node) or "" for node in nodes if isinstance(node, kinds)]
    return sum(bool(re.search(r">>>|^Examples$", text, re.MULTILINE)) for text in texts)


COUNTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): count
    for path in sorted(ROOT.glob("jisrc/**/*.py"))
    if (count := count_examples(path))
}
# The recovery methods' examples run beside their contract tests, which compile the same programs.
RECOVERY_MODULES = sorted({method.__module__ for method in METHODS.values()})
OTHER_MODULES = [name for name in COUNTS if name not in RECOVERY_MODULES]


def check_examples(name):
    """Run the examples of the module `name`. Each docstring that has one in the source must run."""
    found = doctest.DocTestFinder().find(importlib.import_module(name), extraglobs={"np": np})
    results = [doctest.DocTestRunner(verbose=False).run(test) for test in found if test.examples]
    assert len(results) >= COUNTS[name]
    assert not any(result.failed for result in results)
