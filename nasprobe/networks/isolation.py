"""Keeping the caller's modes and random state apart from ours."""

import contextlib
from collections.abc import Iterator

import torch

from entanglement.common.compute import cudnn_settings, resolve_device
from entanglement.common.randomness import own_random_state
from nasprobe.protocol import Protocol


@contextlib.contextmanager
def isolated(protocol: Protocol, runs_modules: bool = True) -> Iterator[None]:
    """Plain float32, whatever mode the caller is in; for modules, gradients and our own seed."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(not runs_modules))
        stack.enter_context(torch.set_grad_enabled(runs_modules))
        stack.enter_context(torch.autocast(torch.device(protocol.device).type, enabled=False))
        if protocol.device != "cpu":
            resolve_device(protocol.device)  # on a cluster, this is the first look at the card
            stack.enter_context(exact_convolutions())
        if runs_modules:
            stack.enter_context(own_random_state(protocol.seed, protocol.device))
        yield


def exact_convolutions() -> contextlib.AbstractContextManager:
    """TF32 keeps ten bits, too few for the twin image's small perturbation.

    From torch 2.9 on, the older flag raises once the caller has used the newer one.
    """
    if convolutions := getattr(torch.backends.cudnn, "conv", None):
        return cudnn_settings(convolutions, fp32_precision="ieee")
    return cudnn_settings(allow_tf32=False)
