"""The command as a process: its signals, streams, disk and cache."""

import os
import subprocess
import sys

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals and limits")


def run(code, folder, **variables):
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
    )


def test_help_is_printed_in_any_encoding(tmp_path):
    code = """
import sys
from jisrc.__main__ import main
sys.argv = ["jisrc", "fit", "--help"]
try:
    main()
finally:
    print("\\N{GREEK SMALL LETTER TAU}")
"""
    done = run(code, tmp_path, PYTHONIOENCODING="cp1252")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Skip tuning" in done.stdout


@posix
def test_a_terminated_command_leaves_no_unfinished_file(tmp_path):
    code = """
import signal
from jisrc import __main__
from jisrc.core.atomic import replacing

def write(**_):
    with replacing("out.csv") as file:
        file.write(b"half")
        signal.raise_signal(signal.SIGTERM)

__main__.app = write
__main__.main()
"""
    (tmp_path / "out.csv").write_text("earlier")
    done = run(code, tmp_path)
    assert (done.returncode, done.stderr) == (143, "")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("out.csv", "earlier")
    ]


@posix
def test_a_full_disk_is_one_error_in_every_format(tmp_path):
    code = """
import gc, pathlib, resource
from jisrc.files.results import write_results
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for kind in ("csv", "parquet", "xlsx"):
    try:
        write_results(pathlib.Path(f"a.{kind}"), ["n"], ([n] for n in range(3000)))
    except OSError as error:
        print(error.filename)
    gc.collect()
"""
    done = run(code, tmp_path, PYTHONDONTWRITEBYTECODE="1")
    assert (done.stdout.split(), done.stderr) == (["a.csv", "a.parquet", "a.xlsx"], "")
    assert not list(tmp_path.iterdir())


def test_a_half_written_entry_in_the_cache_is_replaced_without_a_word(tmp_path):
    code = """
import pathlib, jax
from jisrc.cli.session import session

with session():
    double = jax.jit(lambda x: 2 * x)
    double(1.0)
    [entry] = pathlib.Path().glob("*-cache")
    entry.write_bytes(half := entry.read_bytes()[:50])
    jax.clear_caches()
    print(double(1.0), len(entry.read_bytes()) > len(half))
"""
    done = run(code, tmp_path, JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    assert done.stdout.split() == ["2.0", "True"]
    assert "Warning" not in done.stderr
