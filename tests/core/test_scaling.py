"""Several devices, several processes, input larger than memory, and sweeps that are killed."""

import functools
import os
import socket
import subprocess
import sys
import threading
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jisrc
from jisrc import estimators, tuning
from tests.reference import make_problem, make_table


@contextmanager
def started(devices, *arguments):
    """The job in a process of its own, which is killed if it takes over four minutes."""
    command = [sys.executable, "-m", "tests.core.sharded_job", *map(str, arguments)]
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    settings["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    options = {"cwd": Path(__file__).parents[2], "env": settings, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        watchdog = threading.Timer(240, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.slow
def test_two_processes_with_two_devices_each_agree_with_one_device_and_fail_together():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with started(2, 0, port, "forever") as first, started(2, 1, port, "forever") as second:
        assert "agreed\n" in first.stdout
        assert "agreed\n" in second.stdout
        second.kill()
        assert first.wait(60) != 0


def test_a_memory_map_streams_through_in_less_memory_than_it_takes(cpu, tmp_path):
    atoms, samples, mask = make_problem()
    mapped = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", float, (16_000, 20))
    mapped[:] = np.tile(np.where(mask, samples, np.nan), (2000, 1))
    solve = functools.partial(jisrc.solve, jisrc.prepare(atoms), tau=5.0)
    known = solve(mapped[:256]).codes
    tracemalloc.start()
    worst = max(
        jisrc.stream(
            lambda rows: np.abs(solve(rows).codes - known[: len(rows)]).max(), mapped, rows=256
        )
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert worst < 1e-2
    assert peak < mapped.nbytes / 2
    blocks = jisrc.stream(solve, iter([samples[:3], samples[3:]]), iter([mask[:3], mask[3:]]))
    np.testing.assert_allclose(np.vstack([block.codes for block in blocks]), known[:8], atol=1e-2)


SWEEPS = {
    "tuning": functools.partial(tuning.sweep, methods="NN"),
    "estimators": functools.partial(estimators.sweep, estimators.ISRCClassifier(penalty="l2")),
}


@pytest.mark.parametrize("sweep", SWEEPS.values(), ids=SWEEPS)
def test_an_interrupted_sweep_goes_on_to_the_same_table(sweep, tmp_path):
    run = functools.partial(sweep, *make_table()[:2], p=[0.2, 0.6], repeats=5)
    file, seen = tmp_path / "sweep.npz", []

    def interrupt(done, total):
        if file.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=file, progress=interrupt)
    table = run(checkpoint=file, progress=lambda done, total: seen.append(done))
    assert 1 not in seen
    pd.testing.assert_frame_equal(table, run())
    with pytest.raises(ValueError, match="other data or settings"):
        run(checkpoint=file, seed=1)
    file.write_text("my notes")
    with pytest.raises(ValueError, match="is no checkpoint"):
        run(checkpoint=file)
    assert file.read_text() == "my notes"
