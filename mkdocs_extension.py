"""Mend what griffe finds when it imports the package for the API reference."""

import inspect

import griffe


class Reference(griffe.Extension):
    def on_function_instance(self, *, node, func, **_):
        """griffe reads the innermost wrapped function, whose shared text is not filled in."""
        if func.docstring and (outer := getattr(node.parent.obj, node.name, None)):
            func.docstring.value = inspect.getdoc(outer)

    def on_class_members(self, *, cls, **_):
        """A field would show the docstring of its value's type. The class's own describes it."""
        for name, member in list(cls.members.items()):
            if not member.is_alias and member.is_attribute and "property" not in member.labels:
                cls.del_member(name)
