"""The package's docstring lists its layers, and imports point only down that list."""

import re
from pathlib import Path

import momentd_train

PACKAGE = Path(momentd_train.__file__).parent


def test_a_package_imports_only_from_those_below_it():
    layers = re.findall(r"^(\w+)  ", momentd_train.__doc__, re.MULTILINE)
    assert sorted(layers) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    for place, layer in enumerate(layers):
        for path in (PACKAGE / layer).glob("*.py"):
            imported = re.findall(r"from momentd_train(?:\.| import )(\w+)", path.read_text())
            assert not set(imported) & set(layers[:place]), path
