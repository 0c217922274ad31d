"""A result that unpacks as a tuple of arrays, and also says what its gap measures."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import jax


class WithCriterion(tuple):
    """Give a named tuple a `criterion`, which is no field and is static under `jit` and `vmap`.

    List this class before the named tuple among the bases. The subclass is then a pytree.
    """

    _fields: ClassVar[Any]  # from the named tuple
    criterion: str = "none"

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_with_keys_class(cls)

    @classmethod
    def tree_unflatten(cls, criterion: str, fields: Iterable) -> Self:
        """The result with that criterion and those `fields` of its tuple."""
        result = cls(*fields)
        result.criterion = criterion
        return result

    def tree_flatten_with_keys(self) -> tuple[Iterable, str]:
        """The fields that JAX traces, each with its name, and the static criterion."""
        return zip(map(jax.tree_util.GetAttrKey, self._fields), self, strict=True), self.criterion

    def _replace(self, **changes: Any) -> Self:
        named_tuple: Any = super()
        return self.tree_unflatten(self.criterion, named_tuple._replace(**changes))
