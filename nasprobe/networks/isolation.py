"""Keeping the caller's modes, random state and kind of device out of our results."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from entanglement.common.compute import full_precision, resolve_device
from entanglement.common.randomness import own_random_state
from nasprobe.protocol import Protocol

# What a GPU's libraries run in place of an operation of the CPU's.
CPU_NAMES = {
    "cudnn_batch_norm": "native_batch_norm",
    "miopen_batch_norm": "native_batch_norm",
    "cudnn_grid_sampler": "grid_sampler_2d",
} | {
    f"_scaled_dot_product_{kernel}_attention": "_scaled_dot_product_flash_attention_for_cpu"
    for kernel in ("flash", "efficient", "cudnn")
}


@contextlib.contextmanager
def isolated(protocol: Protocol, runs_modules: bool = True) -> Iterator[None]:
    """Plain float32, whatever mode the caller is in; for modules, gradients and our own seed."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(not runs_modules))
        stack.enter_context(torch.set_grad_enabled(runs_modules))
        stack.enter_context(torch.autocast(torch.device(protocol.device).type, enabled=False))
        if protocol.device != "cpu":
            resolve_device(protocol.device)  # on a cluster, this is the first look at the card
        # TF32 keeps ten bits, too few for the small perturbation of the inputs.
        stack.enter_context(full_precision(protocol.device))
        if runs_modules:
            stack.enter_context(own_random_state(protocol.seed, protocol.device))
        yield


def operation_name(operation: Any) -> str:
    """The name of one of torch's operations, the same in place or not and on every device."""
    name = operation.overloadpacket.__name__.rstrip("_")
    return CPU_NAMES.get(name, name)
