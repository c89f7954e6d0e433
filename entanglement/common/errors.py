"""The error that users can act on, and the checks that raise it."""

import importlib
import numbers
import pkgutil
from collections.abc import Collection
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class MissingSplit(InputError):
    """A data set has no such split."""


class Misuse(InputError):
    """Arguments that don't go together. A command ends on it as on any error of usage."""


def check_integer(name: str, value: object, minimum: int) -> int:
    """Return ``value`` as an ``int``, if it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return the one of ``choices`` that ``value`` spells, in any letter case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, naming the extra that brings it when it is missing."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error}). Run: pip install 'nasprobe[{extra}]'"
        ) from error


def import_object(path: str) -> Any:
    """The object at ``package.module:name``."""
    try:
        importlib.invalidate_caches()
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Can't import {path!r}: {error}. Write it as package.module:name. Run from the "
            "folder that holds the module, or put that folder on PYTHONPATH."
        ) from error
