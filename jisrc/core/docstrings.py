"""Write the text of a parameter once, and use it in every docstring that needs it."""

import inspect
from string import Template
from typing import TypeVar

T = TypeVar("T")


class SharedText:
    """A decorator that puts `texts[name]` in place of each `$name` in a docstring.

    A text is one or more whole entries of a section, and its `$name` stands on a line of its own.
    The texts of the decorators in `bases` can be used too.
    """

    def __init__(self, *bases: "SharedText", **texts: str) -> None:
        self.texts = {name: inspect.cleandoc(text) for name, text in texts.items()}
        for base in bases:
            self.texts = base.texts | self.texts

    def __call__(self, target: T) -> T:
        target.__doc__ = Template(inspect.cleandoc(target.__doc__ or "")).substitute(self.texts)
        return target
