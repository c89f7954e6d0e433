"""A copy of the caller's model, without its weights or what their training has added to it."""

import copy
from collections import OrderedDict
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from entanglement.common import InputError
from nasprobe.networks.initialisation import is_kept
from nasprobe.networks.operations import QUANTISED

IMMUTABLE = {type(None), bool, int, float, str}
MODULE_HOOKS = {name for name in vars(nn.Module()) if "hooks" in name}
NO_VALUE = torch.full((), torch.nan, dtype=torch.float32, device="cpu")


def private_copy(model: nn.Module, with_weights: bool = False) -> nn.Module:
    """The model's structure, without wrappers, hooks or parametrisations.

    Unless ``with_weights``, its weights take no memory until they are drawn. `copy.deepcopy` would
    copy them, and takes longer on a small network than scoring it does.
    """
    model = getattr(model, "_orig_mod", model)  # torch.compile
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    try:
        with torch.inference_mode(False), torch.no_grad():
            modules = _Copier(model, with_weights).modules
            for module in modules:
                _remove_reparametrisations(module)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"nasprobe works on a copy of the model, but copying it failed: {error}"
        ) from error
    return modules[0]


class _Copier:
    def __init__(self, model: nn.Module, with_weights: bool) -> None:
        self.with_weights = with_weights
        self.memo: dict[int, Any] = {}
        self.forwards: dict[type, Any] = {}
        originals = list(model.modules())
        self.modules = [self._shell(module) for module in originals]
        self.parts = set(self.memo)
        for module, shell in zip(originals, self.modules, strict=True):
            self._fill(module, shell)

    def _shell(self, module: nn.Module) -> nn.Module:
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError("TorchScript can't be copied. Give the module before scripting.")
        if ".quantized" in type(module).__module__:
            raise InputError(QUANTISED)
        for name, values in module._parameters.items():
            if values is not None and id(values) not in self.memo:
                self.memo[id(values)] = _placeholder(module, name, values, self.with_weights)
        shell = self.memo[id(module)] = object.__new__(type(module))
        return shell

    def _fill(self, module: nn.Module, shell: nn.Module) -> None:
        state = vars(shell)
        state.update(vars(module))
        for name, value in state.items():
            if name in MODULE_HOOKS:
                state[name] = self._hooks(value) if value else OrderedDict()
            elif type(value) not in IMMUTABLE:
                state[name] = self._copied(value)
        state.pop("_compiled_call_impl", None)
        kind = type(module)
        if kind not in self.forwards:
            self.forwards[kind] = self._copied(kind.forward)
        if self.forwards[kind] is not kind.forward:
            state.setdefault("forward", MethodType(self.forwards[kind], shell))

    def _hooks(self, hooks: dict) -> dict:
        """torch's own, such as a pruning mask's or a lazy layer's, are part of the layer."""
        kept = self.memo[id(hooks)] = OrderedDict()
        for key, hook in hooks.items():
            if getattr(hook, "__module__", "builtins").startswith("torch.") or hook is True:
                kept[key] = copy.deepcopy(hook, self.memo)
        return kept

    def _copied(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in IMMUTABLE:
            return value
        if id(value) in self.memo:
            return self.memo[id(value)]
        if kind is tuple:
            is_plain = IMMUTABLE.issuperset(map(type, value))
            return value if is_plain else tuple(map(self._copied, value))
        if kind in (dict, OrderedDict, list, set):
            container: Any = self.memo.setdefault(id(value), kind())
            if kind is list:
                container.extend(map(self._copied, value))
            elif kind is set:
                container.update(map(self._copied, value))
            elif value:
                container.update(zip(value, map(self._copied, value.values()), strict=True))
            return container
        if kind is FunctionType:
            return self._rebound(value)
        if kind is MethodType:
            return MethodType(self._copied(value.__func__), self._copied(value.__self__))
        if isinstance(value, Tensor):
            is_lazy = nn.parameter.is_lazy(value)
            return self.memo.setdefault(id(value), kind() if is_lazy else value.detach().clone())
        if isinstance(value, nn.Module):  # one that the model holds but has not registered
            for values in value.parameters():
                self._copied(values)
        return copy.deepcopy(value, self.memo)

    def _rebound(self, function: FunctionType) -> FunctionType:
        """A function that names parts of the model must name those of the copy."""
        self.memo[id(function)] = function
        cells, scope = function.__closure__ or (), function.__globals__
        held = [self._if_part(_contents(cell)) for cell in cells]
        defaults = tuple(map(self._if_part, function.__defaults__ or ()))
        named = {
            name: self.memo[id(scope[name])]
            for name in function.__code__.co_names
            if id(scope.get(name)) in self.parts
        }
        before = [*map(_contents, cells), *(function.__defaults__ or ())]
        if not named and all(a is b for a, b in zip(before, [*held, *defaults], strict=True)):
            return function
        closure = tuple(map(CellType, held))
        rebound = FunctionType(function.__code__, scope | named, None, defaults, closure)
        rebound.__kwdefaults__ = function.__kwdefaults__
        self.memo[id(function)] = rebound
        return rebound

    def _if_part(self, value: Any) -> Any:
        inside = value if isinstance(value, list | tuple) else [getattr(value, "__self__", value)]
        is_part = any(id(item) in self.parts for item in inside)
        return self._copied(value) if is_part or type(value) is FunctionType else value


def _contents(cell: CellType) -> Any:
    return None if cell == CellType() else cell.cell_contents


def _placeholder(module: nn.Module, name: str, values: nn.Parameter, with_weights: bool) -> Tensor:
    if nn.parameter.is_lazy(values):
        return nn.UninitializedParameter()
    if values.is_meta:
        raise InputError("A model on the meta device can't be run. Build it on the CPU.")
    if is_kept(module, name, values):
        return nn.Parameter(values.detach().clone(), requires_grad=False)
    kind = values.dtype if values.is_complex() else torch.float32
    if with_weights:
        return nn.Parameter(values.detach().to("cpu", kind, copy=True))
    return nn.Parameter(NO_VALUE.to(kind).expand(values.shape))


def _remove_reparametrisations(module: nn.Module) -> None:
    for key, hook in list(module._forward_pre_hooks.items()):
        if isinstance(hook, WeightNorm | SpectralNorm):
            del module._forward_pre_hooks[key]
            hook(module.cpu().float().eval(), None)  # its weight may be that of an earlier pass
            weight = getattr(module, hook.name)
            for suffix in ("", "_g", "_v", "_u", "_orig"):
                if hasattr(module, hook.name + suffix):
                    delattr(module, hook.name + suffix)
            module.register_parameter(hook.name, nn.Parameter(weight))
    if "parametrizations" in module._modules and parametrize.is_parametrized(module):
        # torch's own function for this edits the module's class, which the caller's model shares.
        names = [name for name, _ in module.get_submodule("parametrizations").named_children()]
        module.get_submodule("parametrizations").cpu().float().eval()
        plain = {name: nn.Parameter(getattr(module, name)) for name in names}
        module.__class__ = parametrize.type_before_parametrizations(module)
        del module.parametrizations
        for name, values in plain.items():
            module.register_parameter(name, values)
