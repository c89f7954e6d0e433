"""The built-in methods and spaces by name, and a user's own by ``package.module:name``."""

import ast
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from entanglement.common import InputError, check_choice, import_object

# Whether a higher value marks a better network, by its sign in benchmarks/zhou.py.
PAPER_MEASURES = {
    "fisher_s": False,
    "f_mean": False,
    "f_std": True,
    "cmean": True,
    "cstd": True,
    "cmean_all": False,
    "cstd_all": True,
    "corr_int": True,
    "knn": False,
    "lpca": False,
    "mada": True,
    "mind_mlk": True,
    "mind_mli": True,
    "mle": True,
    "mom": True,
    "two_nn": True,
}

METHODS = {
    "geometry": "nasprobe.methods.geometry:Geometry",
    "screen": "nasprobe.methods.geometry:Screen",
    "naswot": "nasprobe.methods.switches:Naswot",
    "synflow": "nasprobe.methods.synflow:Synflow",
    "zico": "nasprobe.methods.gradients:Zico",
    "aznas": "nasprobe.methods.aznas:AzNas",
    "swap": "nasprobe.methods.switches:Swap",
    "snip": "nasprobe.methods.gradients:Snip",
    "jacov": "nasprobe.methods.gradients:Jacov",
    "meco": "nasprobe.methods.spectra:Meco",
    "near": "nasprobe.methods.spectra:Near",
    "params": "nasprobe.methods.size:Params",
    "flops": "nasprobe.methods.size:Flops",
    **{name: f"nasprobe.methods.paper:MEASURES.{name}" for name in PAPER_MEASURES},
}
SPACES = {
    "nb201": "nasprobe.spaces.nb201:NasBench201",
    "nb101": "nasprobe.spaces.nb101:NasBench101",
    "convnet": "nasprobe.spaces.convnet:ConvNet",
    "mobilenet": "nasprobe.spaces.mobilenet:MobileNet",
    "darts": "nasprobe.spaces.darts:Darts",
    "transformer": "nasprobe.spaces.transformer:Transformer",
    "mlp": "nasprobe.spaces.mlp:Mlp",
}


def import_model(path: str) -> Any:
    """The module at ``path``, or that it returns, as in ``nets:resnet(depth=20)``."""
    from torch import nn

    name, bracket, rest = path.partition("(")
    args, kwargs = _literals(path, bracket + rest) if bracket else ((), {})
    model = import_object(name.strip())
    if callable(model) and not isinstance(model, nn.Module):
        model = _called(model, path, f"Give its arguments, as in {name}(depth=20).", args, kwargs)
    elif args or kwargs:
        raise InputError(f"{name} is no function, so it takes no arguments.")
    if not isinstance(model, nn.Module):
        raise InputError(f"{path} gives a {type(model).__name__}, not a torch.nn.Module.")
    return model


def resolve(wanted: Any, kind: type, built_in: Mapping[str, str]) -> Any:
    """An instance of ``kind``, from a name in ``built_in``, an import path, a class or itself."""
    label = kind.__name__.lower()
    plug_in = wanted
    if isinstance(wanted, str):
        plug_in = import_object(
            wanted if ":" in wanted else built_in[check_choice(label, wanted, built_in)]
        )
    if isinstance(plug_in, type) and issubclass(plug_in, kind):
        if inspect.isabstract(plug_in):
            missing = " and ".join(
                f"{name}()" for name in sorted(vars(plug_in)["__abstractmethods__"])
            )
            raise InputError(f"The {label} {plug_in.__name__} must define {missing}.")
        plug_in = _called(plug_in, plug_in.__name__, "Give an instance of it.", (), {})
    if not isinstance(plug_in, kind):
        raise InputError(
            f"{wanted!r} is not a {label}. Give a subclass of nasprobe.{kind.__name__}, "
            f"or one of: {', '.join(built_in)}."
        )
    if not isinstance(getattr(plug_in, "name", None), str):
        raise InputError(f"The {label} {type(plug_in).__name__} needs a `name` attribute.")
    return plug_in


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
