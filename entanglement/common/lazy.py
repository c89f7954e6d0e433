"""Exports that load their module on first use, so that importing a package stays light."""

import ast
import inspect
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import lazy_loader


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """``__getattr__`` and ``__dir__`` for the names that ``package`` imports from its modules."""
    module, names = sys.modules[package], defaultdict[str, list[str]](list)
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith(f"{package}."):
            names[str(node.module).removeprefix(f"{package}.")] += [a.name for a in node.names]
    load, _, exported = lazy_loader.attach(package, submod_attrs=names)

    def find(name: str) -> Any:
        with warnings.catch_warnings():  # SciPy and others add filters as they load
            return load(name)

    return find, lambda: vars(module).get("__all__", exported)
