"""Imports point one way, as docs/architecture.md says."""

import ast
import fnmatch
import functools
import graphlib
import importlib.util
import re
from pathlib import Path

import stream_assess

PACKAGE = Path(stream_assess.__file__).parent
PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


@functools.cache
def imports():
    """For each module, the package's own that it imports: in functions and for types too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                relative = "." * node.level + (node.module or "")
                source = importlib.util.resolve_name(relative, module.rpartition(".")[0])
                for name in node.names:
                    inner = f"{source}.{name.name}"
                    options = inner, f"{inner}.__init__", source, f"{source}.__init__"
                    graph[module].add(next(each for each in options if each in paths))
    return graph


def depth(module):
    """The row of the page's table of layers that lists a module."""
    rows = re.findall(r"^\|[^|]+\| (`[^|]+)\|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    top = module.split(".")[1]
    for index, row in enumerate(rows):
        if any(fnmatch.fnmatch(top, name) for name in re.findall(r"`([^`/]+)/?`", row)):
            return index
    assert top in ("__init__", "__main__"), f"{top} is in no layer"
    return -1


def test_no_module_imports_from_a_higher_layer():
    edges = [(user, used) for user, all_used in imports().items() for used in all_used]
    assert len(edges) > 100
    assert [(user, used) for user, used in edges if depth(used) < depth(user)] == []


def test_imports_form_no_cycle():
    graph = imports()
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_only_registries_import_by_name():
    """Such imports hide from the tests above. Each of these lists what lies below it."""
    by_name = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if re.search(r"import_module\(|resolve_name\(", path.read_text(encoding="utf-8"))
    }
    registries = {"__init__.py", "_cli/__init__.py", "_kernels/rules/__init__.py", "_old_paths.py"}
    assert by_name <= {*registries, "_values/checks.py"}  # whose `require` imports only extras


def test_few_private_modules_lie_at_the_top():
    assert len(list(PACKAGE.glob("_[!_]*.py"))) <= 4


def test_reaching_into_private_members_is_rare_and_explained():
    sources = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    reasons = re.findall(r"noqa:.*SLF001(.*)", sources)
    assert 0 < len(reasons) <= 12
    assert all(reason.strip() for reason in reasons)
