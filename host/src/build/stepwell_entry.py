"""Where the build of a Python plugin starts.

A plugin has no files when it runs, only the modules that were loaded while it was built. So this
performs the imports that the project's functions would make later.
"""

import _strptime  # type: ignore[import-not-found]  # noqa: F401 (`strptime` loads it late)
import ast
import os
import sys
from collections.abc import Iterator
from types import ModuleType

import app
from app import Steps  # noqa: F401 (the toolchain looks for it here)

PROJECT = os.path.dirname(app.__file__) + "/"


def late_imports(
    node: ast.AST, is_late: bool = False, may_fail: bool = False
) -> Iterator[tuple[ast.stmt, bool]]:
    """Gives each import inside a function, and whether a `try` is around it."""
    if is_late and isinstance(node, ast.Import | ast.ImportFrom):
        yield node, may_fail
    is_late |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    may_fail |= isinstance(node, ast.Try) and bool(node.handlers)
    for child in ast.iter_child_nodes(node):
        yield from late_imports(child, is_late, may_fail)


def import_now(module: ModuleType, file: str) -> None:
    with open(file, "rb") as source:
        tree = ast.parse(source.read())
    scope = {"__name__": module.__name__, "__package__": module.__package__}
    for statement, may_fail in late_imports(tree):
        try:
            exec(compile(ast.Module([statement], []), file, "exec"), dict(scope))  # noqa: S102
        except ImportError as error:
            if not may_fail:
                raise ImportError(
                    f"{file.removeprefix(PROJECT)}:{statement.lineno}: "
                    f"`{ast.unparse(statement)}` would fail when the step runs: {error}; "
                    "install that in .venv, or put the import in a `try`"
                ) from None


def import_all() -> None:
    seen: set[str] = set()
    while names := sorted(sys.modules.keys() - seen):
        seen.update(names)
        for module in filter(None, map(sys.modules.get, names)):
            file = getattr(module, "__file__", None) or ""
            if file.startswith(PROJECT) and file.endswith(".py"):
                import_now(module, file)


import_all()
