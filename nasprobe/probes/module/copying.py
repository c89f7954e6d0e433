"""A copy of the caller's model, without what their training set-up has added to it."""

import copy

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from entanglement.common.errors import InputError
from nasprobe.probes.module.layers import tensors_in


def private_copy(model: nn.Module) -> nn.Module:
    """A deep copy without wrappers, hooks or parametrisations."""
    model = getattr(model, "_orig_mod", model)  # torch.compile
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("TorchScript hides a model's blocks. Give the module before scripting.")
    if any(values.is_meta for values in model.parameters()):
        raise InputError("A model on the meta device can't be run. Build it on the CPU.")
    # Tensors left on a module by an earlier forward pass can't be deep-copied as they are.
    computed = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in tensors_in(vars(module))
        if not value.is_leaf
    }
    try:
        copied = copy.deepcopy(model, computed)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"nasprobe works on a copy of the model, but copy.deepcopy failed: {error}"
        ) from error
    for module in list(copied.modules()):
        _remove_hooks(module)
        if parametrize.is_parametrized(module):
            _remove_parametrisations(module)
    return copied


def _remove_hooks(module: nn.Module) -> None:
    for hooks in (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks):
        for key, hook in list(hooks.items()):
            if isinstance(hook, WeightNorm | SpectralNorm):
                hook.remove(module)
            elif str(getattr(hook, "__module__", "")).startswith("torch."):
                continue  # torch's others, such as a pruning mask's, are part of the layer
            del hooks[key]


def _remove_parametrisations(module: nn.Module) -> None:
    # torch's own function for this edits the module's class, which the caller's model shares.
    names = [name for name, _ in module.get_submodule("parametrizations").named_children()]
    plain = {name: nn.Parameter(getattr(module, name).detach()) for name in names}
    module.__class__ = parametrize.type_before_parametrizations(module)
    del module.parametrizations
    for name, values in plain.items():
        module.register_parameter(name, values)
