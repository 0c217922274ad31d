"""The examples in the README, the docs and the docstrings run."""

import re

import pytest

from tests.examples import OTHER_MODULES, ROOT, check_examples

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, str(page), "exec"), names)


@pytest.mark.parametrize("module", OTHER_MODULES)
def test_docstring_examples(module):
    check_examples(module)
