"""Keep what an object has computed for itself out of its pickle."""

import dataclasses
from typing import Any


def only_fields(instance: Any) -> dict[str, Any]:
    """A dataclass's `__getstate__` that leaves out its cached properties."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
