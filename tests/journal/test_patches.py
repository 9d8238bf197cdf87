"""Only patches.py may reach into kafka-python, so that an upgrade has one file to check."""

import ast
import re
from pathlib import Path

import pytest
from schedlog.journal.kafka import patches

PATCHES = Path(patches.__file__).resolve()
PUBLIC_MODULES = {"kafka", "kafka.admin", "kafka.errors", "kafka.structs", "kafka.coordinator.assignors.abstract"}


def private_uses(source):
    """Finds private attributes of anything but `self`, and imports of the library's inner modules."""
    for node in ast.walk(ast.parse(source)):
        modules = []
        match node:
            case ast.Attribute(value, name) if re.match("_[^_]", name) and ast.unparse(value) != "self":
                yield ast.unparse(node)
            case ast.Call(ast.Name("getattr" | "setattr"), [_, ast.Constant(str(name)), *_]) if name.startswith("_"):
                yield ast.unparse(node)
            case ast.Call(ast.Name("import_module"), [ast.Constant(name)]) | ast.ImportFrom(module=name, level=0):
                modules = [name]
            case ast.Import(names):
                modules = [alias.name for alias in names]
        yield from (name for name in modules if name.startswith("kafka.") and name not in PUBLIC_MODULES)


def test_no_other_module_uses_private_parts():
    others = [path for path in PATCHES.parent.glob("*.py") if path != PATCHES]
    assert others
    assert [(path.name, use) for path in others for use in private_uses(path.read_text())] == []


def test_no_other_package_imports_the_library():
    root, imports = PATCHES.parents[2], re.compile(r'^\s*(from|import) kafka\b|import_module\("kafka', re.MULTILINE)
    sources = [path for marker in root.glob("*/__init__.py") for path in marker.parent.rglob("*.py")]
    assert {path.parent for path in sources if imports.search(path.read_text())} == {PATCHES.parent}


@pytest.mark.parametrize(
    "source",
    [
        "self._consumer._fetcher",
        "getattr(producer, '_sender')",
        "import_module('kafka.net.compat')",
        "from kafka.record import util",
        "import kafka.net",
    ],
)
def test_a_private_use_is_found(source):
    assert list(private_uses(source))
