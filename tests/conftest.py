import gc
import os
import shutil
import tempfile

import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compiling takes most of the time, so do it with less effort, and once for all processes."""
    gc.set_threshold(500_000)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    if hasattr(config, "workerinput"):
        return
    flags = ["--xla_backend_optimization_level=1", "--xla_cpu_parallel_codegen_split_count=1"]
    flags += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
    flags += ["--xla_gpu_deterministic_ops=true"]  # some tests compare two fits bit for bit
    cache = tempfile.mkdtemp()
    config.add_cleanup(lambda: shutil.rmtree(cache))
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="module")
def effort(request):
    """These folders' programs run so briefly that they are best not optimised at all."""
    brief = request.path.parent.name in ("lasso", "lowrank", "recovery", "tuning")
    if "jax_disable_most_optimizations" in jax.config.values:
        brief |= request.path.name in ("test_contract.py", "test_scikit_learn.py")
        jax.config.update("jax_disable_most_optimizations", brief)


@pytest.fixture
def cpu():
    if jax.default_backend() != "cpu":
        pytest.skip("it checks the sizes that suit a CPU")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """The list grows by one for each program that XLA compiles."""
    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
