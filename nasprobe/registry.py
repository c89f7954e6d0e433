"""Finding a space or a method by name: one of ours, or a user's ``package.module:name``."""

import ast
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from entanglement.common import InputError, check_choice


def import_object(path: str) -> Any:
    """The object at ``package.module:name``."""
    if path.count(":") != 1:
        raise InputError(f"{path!r} must be written package.module:name.")
    try:
        importlib.invalidate_caches()
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Can't import {path!r}: {error}. Run from the folder that holds the module, "
            "or put that folder on PYTHONPATH."
        ) from error


def import_model(path: str) -> Any:
    """The module at ``path``, or that it returns, as in ``nets:resnet(depth=20)``."""
    from torch import nn

    name, bracket, rest = path.partition("(")
    args, kwargs = _literals(path, bracket + rest) if bracket else ((), {})
    found = import_object(name.strip())
    if callable(found) and not isinstance(found, nn.Module):
        found = _called(found, path, f"Give its arguments, as in {name}(depth=20).", args, kwargs)
    elif args or kwargs:
        raise InputError(f"{name} is no function, so it takes no arguments.")
    if not isinstance(found, nn.Module):
        raise InputError(f"{path} gives a {type(found).__name__}, not a torch.nn.Module.")
    return found


def resolve(wanted: Any, kind: type, built_in: Mapping[str, str]) -> Any:
    """An instance of ``kind``, from a name in ``built_in``, an import path, a class or itself."""
    label = kind.__name__.lower()
    found = wanted
    if isinstance(wanted, str):
        found = import_object(
            wanted if ":" in wanted else built_in[check_choice(label, wanted, built_in)]
        )
    if isinstance(found, type) and issubclass(found, kind):
        if inspect.isabstract(found):
            missing = " and ".join(
                f"{name}()" for name in sorted(vars(found)["__abstractmethods__"])
            )
            raise InputError(f"The {label} {found.__name__} must define {missing}.")
        found = _called(found, found.__name__, "Give an instance of it.", (), {})
    if not isinstance(found, kind):
        raise InputError(
            f"{wanted!r} is not a {label}. Give a subclass of nasprobe.{kind.__name__}, "
            f"or one of: {', '.join(built_in)}."
        )
    if not isinstance(getattr(found, "name", None), str):
        raise InputError(f"The {label} {type(found).__name__} needs a `name` attribute.")
    return found


def _called(factory: Callable, name: str, remedy: str, args: tuple, kwargs: dict) -> Any:
    try:
        inspect.signature(factory).bind(*args, **kwargs)
    except TypeError as error:
        given = "with these" if args or kwargs else "without"
        raise InputError(f"{name} can't be called {given} arguments ({error}). {remedy}") from error
    return factory(*args, **kwargs)


def _literals(path: str, arguments: str) -> tuple[tuple, dict[str, Any]]:
    """Nothing in them is run."""
    try:
        match ast.parse(f"f{arguments}", mode="eval").body:
            case ast.Call(ast.Name(), args, keywords):
                named = {k.arg: ast.literal_eval(k.value) for k in keywords if k.arg}
                if len(named) == len(keywords):
                    return tuple(map(ast.literal_eval, args)), named
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise InputError(
        f"The arguments in {path} must be literals, each given once: numbers, quoted text, True, "
        "False, None, or lists and dicts of them, as in nets:resnet(depth=20, norm='batch')."
    )
