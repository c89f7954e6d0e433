"""Keeping the caller's modes and random state out of our results."""

import contextlib
from collections.abc import Iterator

import torch

from entanglement.common import full_precision, own_random_state, resolve_device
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
        # TF32 keeps ten bits, too few for the small perturbation of the inputs.
        stack.enter_context(full_precision(protocol.device))
        if runs_modules:
            stack.enter_context(own_random_state(protocol.seed, protocol.device))
        yield
