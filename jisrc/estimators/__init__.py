"""scikit-learn estimators for rows with missing entries. They take and give the user's units.

Names are imported on first use, so that a command loads only what it runs.
The stub `__init__.pyi` lists them, for `lazy_loader` and for type checkers alike.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
