"""Public names that load their module on first use, so that importing a package stays light."""

import importlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Build a module ``__getattr__`` that finds each name in the module that ``homes`` gives."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with warnings.catch_warnings():  # SciPy and others add filters as they load
            return getattr(importlib.import_module(homes[name]), name)

    return find
