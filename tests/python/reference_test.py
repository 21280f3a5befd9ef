"""Everything in the API reference has a docstring.

The installed sources are parsed, since nestrnn.ray can't be used without Ray, and since `__doc__`
may be inherited, or made up by NamedTuple and dataclass.
"""

import ast
from pathlib import Path

import pytest

import nestrnn

PACKAGE = Path(nestrnn.__file__).parent
PUBLIC_MODULES = sorted(
    path.relative_to(PACKAGE).as_posix()
    for path in PACKAGE.rglob("*.py")
    if path.name == "__init__.py" or not path.name.startswith("_")
)
DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def exported_names(module):
    for node in module.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return [name for name in ast.literal_eval(node.value) if not name.startswith("_")]
    raise AssertionError("a public module needs __all__")


def find_definition(path, name):
    """Follows relative imports to the class or function."""
    for node in parse(path).body:
        if isinstance(node, DEFINITIONS) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and node.level > 0:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    source = path.parents[node.level - 1].joinpath(*node.module.split("."))
                    return find_definition(source.with_suffix(".py"), alias.name)
    raise AssertionError(f"{path} does not define {name}")


def undocumented(node, prefix=""):
    """The definition and its public members, where they have no docstring."""
    name = prefix + node.name
    if not ast.get_docstring(node):
        yield name
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, DEFINITIONS) and not member.name.startswith("_"):
                yield from undocumented(member, f"{name}.")


def test_the_public_modules_are_found():
    assert {"__init__.py", "onnxruntime.py", "ray/__init__.py"} <= set(PUBLIC_MODULES)


@pytest.mark.parametrize("file", PUBLIC_MODULES)
def test_public_definitions_have_docstrings(file):
    path = PACKAGE / file
    module = parse(path)
    assert ast.get_docstring(module)
    definitions = [find_definition(path, name) for name in exported_names(module)]
    assert [name for node in definitions for name in undocumented(node)] == []


def test_a_missing_docstring_is_found():
    source = "class A:\n  @property\n  def b(self): ...\n  async def c(self): ...\n  def _d(): ..."
    assert list(undocumented(ast.parse(source).body[0])) == ["A", "A.b", "A.c"]
