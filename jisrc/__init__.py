"""Classify, complete and clean data with missing entries by sparse representation.

Names are imported on first use, so that the command's `--help` does not wait for JAX.
The stub `__init__.pyi` lists them, for `lazy_loader` and for type checkers alike.
"""

from importlib.util import find_spec

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` leaves out the subpackages, which are slow to load.
__all__ = [name for name in _names if not find_spec(f"{__name__}.{name}")]
