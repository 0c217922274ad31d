"""What importing and using the package does to a fresh process."""

import subprocess
import sys
from pathlib import Path

import pytest

import jisrc


def run_python(code):
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True, timeout=120)


def test_every_public_name_exists():
    assert {"solve", "classify", "prepare", "ADMM", "PaperADMM"} <= set(jisrc.__all__)
    for package in jisrc, jisrc.estimators:
        assert all(getattr(package, name).__name__ == name for name in package.__all__)


def test_help_loads_no_numerical_library():
    run_python("""
import sys
from jisrc.cli.app import app
app(["demo", "--help"], standalone_mode=False)
assert not {"jax", "numpy", "sklearn"} & set(sys.modules)
""")


def test_import_starts_no_backend_and_use_changes_no_setting():
    run_python("""
import sys
import jax, numpy as np
from jax._src import xla_bridge
before = dict(jax.config.values)
from jisrc import *
assert not xla_bridge.backends_are_initialized()
assert classify(np.eye(3), [1, 2, 3], [np.nan, 1, 0], tol=1e-9).labels == 2
assert jax.config.values == before and jax.numpy.ones(1).dtype == np.float32
assert "sklearn" not in sys.modules
""")


@pytest.mark.slow
def test_the_solver_is_right_at_the_compiler_effort_that_users_get(monkeypatch):
    """All other tests turn XLA's optimisations down, and those may reorder sums."""
    monkeypatch.delenv("XLA_FLAGS")
    monkeypatch.chdir(Path(__file__).parent.parent)
    run_python("""
import jax, jisrc
from tests.reference import TALL, WIDE, assert_certified, make_problem
for shape in TALL, WIDE:
    problem = *make_problem(shape), 1e3
    assert_certified(jisrc.solve(*problem), *problem)
    assert_certified(jax.jit(jisrc.solve)(*problem), *problem)
""")
