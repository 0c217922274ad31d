"""Keep compiled programs on disk from one run of the command to the next."""

import glob
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

TROUBLE = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(.*?)':")


def keep_compilations() -> None:
    """Call it inside `warnings.catch_warnings`, since it takes over JAX's warnings on the cache.

    Whoever can write to the cache can run code, so it is a folder of the user's alone.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):
            folder = platformdirs.user_cache_path("jisrc")
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if trouble := TROUBLE.match(str(message)):
            forget(Path(jax.config.values["jax_compilation_cache_dir"]), trouble[1])
        else:
            show(message, *details, **more)

    warnings.filterwarnings("always", TROUBLE.pattern)
    warnings.showwarning = mend_or_show


def forget(cache: Path, program: str) -> None:
    """Remove a program's entries, so that JAX writes them again.

    A run that is killed, or meets a full disk, can leave half an entry, which JAX never replaces.
    Its warning names the program, but not which of that program's entries is damaged.
    """
    with suppress(OSError):
        for entry in cache.glob(f"{glob.escape(program)}-*-cache"):
            entry.unlink(missing_ok=True)
