"""These hold what the import contracts cannot say."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import xybern

PACKAGE = Path(xybern.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def nodes(module):
    return ast.walk(ast.parse(MODULES[module].read_bytes()))


def imported_by(module):
    """Imports count wherever they are, also inside functions and under TYPE_CHECKING."""
    for node in nodes(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle():
    imports = {module: set(imported_by(module)) & MODULES.keys() for module in MODULES}
    assert len(list(TopologicalSorter(imports).static_order())) == len(MODULES)  # A CycleError names the circle.


def test_no_class_name_is_used_twice():
    places = defaultdict(list)
    for module in MODULES:
        for node in nodes(module):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(module)
    assert {name: modules for name, modules in places.items() if len(modules) > 1} == {}
