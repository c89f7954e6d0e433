"""The boundary between two classes, in a network trained here or in the caller's own."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.common import Compute, InputError, cudnn_settings
from entanglement.data import Dataset
from entanglement.measures.boundary import train_smooth_network
from entanglement.measures.curvature import Bending, boundary_bending
from entanglement.measuring.plan import Codes


class FreshNetworks:
    """A softplus network for each pair, trained on that pair's scaled rows."""

    def __init__(self, dataset: Dataset, compute: Compute) -> None:
        self.dataset, self.device, self.jobs = dataset, compute.device, compute.training_jobs
        self.suits_workers = compute.device.type == "cpu"

    def trained(self, rows: np.ndarray, seed: int) -> bytes:
        """The network as bytes, since torch would pass tensors from a worker by shared memory."""
        return pickle.dumps(
            train_smooth_network(*self._samples(rows), seed=seed, device=self.device)
        )

    def bending(self, rows: np.ndarray, pair: Codes, seed: int, trained: bytes) -> Bending | None:
        X, positive = (torch.as_tensor(part, device=self.device) for part in self._samples(rows))
        network = pickle.loads(trained)

        def gap(flat: Tensor) -> Tensor:
            return network(flat.unflatten(1, X.shape[1:])).diff(dim=1)[:, 0]

        return boundary_bending(gap, X.flatten(1), positive, seed=seed, smooth=True, jobs=self.jobs)

    def _samples(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.dataset.scaled(rows), self.dataset.y[rows] != self.dataset.y[rows[0]]


class OwnModel:
    """The caller's classifier. It is fed samples in the layout and units that the caller gave."""

    suits_workers = False

    def __init__(self, model: nn.Module, dataset: Dataset, source: Any) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"model must be a torch.nn.Module, not a {type(model).__name__}.")
        self.model, self.dataset = model, dataset
        tensors = chain(model.parameters(), model.buffers(), [torch.empty(0)])
        self.like = next(tensor for tensor in tensors if tensor.is_floating_point())
        given = source[0] if isinstance(source, tuple) else source
        self.given_shape = tuple(given.shape[1:]) if isinstance(given, np.ndarray | Tensor) else ()
        with _in_eval_mode(model), torch.no_grad():
            probe = self._inputs(np.arange(2))
            try:
                self.outputs = self._logits(probe).shape[1]
            except (AttributeError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(
                    f"The model fails on a batch of shape {tuple(probe.shape)}: {error} "
                    "Pass the samples in the shape that it takes; it must return a tensor."
                ) from error

    def columns(self, pair: Codes) -> Codes:
        """Which two outputs stand for ``pair``. A lone logit is the second of two."""
        labels = self.dataset.labels
        if self.outputs == len(labels):
            return pair
        if self.outputs <= 2:
            return (0, 1) if pair[0] < pair[1] else (1, 0)
        if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < self.outputs:
            return int(labels[pair[0]]), int(labels[pair[1]])
        raise InputError(
            f"The model has {self.outputs} outputs for {len(labels)} classes. "
            "Label each sample with the number of its output."
        )

    def trained(self, rows: np.ndarray, seed: int) -> None:
        """It comes trained."""

    def bending(self, rows: np.ndarray, pair: Codes, seed: int, trained: None) -> Bending | None:
        X = self._inputs(rows)
        positive = torch.as_tensor(self.dataset.y[rows] == pair[1], device=X.device)
        first, second = self.columns(pair)

        def gap(flat: Tensor) -> Tensor:
            logits = self._logits(flat.unflatten(1, X.shape[1:]))
            if self.outputs == 1:
                return (second - first) * logits[:, 0]
            return logits[:, second] - logits[:, first]

        # cuDNN can't run a recurrent layer backward in eval mode.
        recurrent = any(isinstance(module, nn.RNNBase) for module in self.model.modules())
        with _in_eval_mode(self.model), cudnn_settings(**({"enabled": False} if recurrent else {})):
            return boundary_bending(gap, X.flatten(1), positive, seed=seed)

    def _inputs(self, rows: np.ndarray) -> Tensor:
        values = self.dataset.X[rows]
        X = torch.as_tensor(values / 255 if values.dtype == np.uint8 else values).to(self.like)
        if X.ndim == 4 and X.shape[1:] != self.given_shape:
            X = X.permute(0, 3, 1, 2)
        return X.reshape(len(X), *(self.given_shape or X.shape[1:]))

    def _logits(self, X: Tensor) -> Tensor:
        output = self.model(X)
        if isinstance(output, tuple | list):
            # Of features and logits, in either order, the logits are the narrower.
            output = min((part for part in output if isinstance(part, Tensor)), key=Tensor.numel)
        return getattr(output, "logits", output).reshape(len(X), -1)


@contextmanager
def _in_eval_mode(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training
