"""Shifts and mirror images, where the validation samples show that they keep the class."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasprobe.picking.models import Labelled, outputs_of

SHIFT_SHARE = 1 / 20
KEPT_SHARE = 0.85


@dataclass(frozen=True)
class Augmentation:
    """The most pixels or steps to shift by, and the codes of the classes that may be mirrored."""

    shift: int = 0
    mirrored: tuple[int, ...] = ()

    def apply(self, X: Tensor, y: Tensor) -> Tensor:
        if self.mirrored:
            flips = torch.isin(y, y.new_tensor(self.mirrored)) & (torch.rand_like(y.float()) < 0.5)
            X = torch.where(flips[:, None, None, None], X.flip(3), X)
        if self.shift:
            X = shifted(X, self.shift)
        return X


def shifted(X: Tensor, most: int) -> Tensor:
    """Each sample moved at random along each of its axes but the channels, its edge repeated."""
    sides = X.shape[2:]
    windows = functional.pad(X, [most] * 2 * len(sides), mode="replicate").movedim(1, -1)
    for axis, side in enumerate(sides, 1):
        windows = windows.unfold(axis, side, 1)
    starts = torch.randint(2 * most + 1, (len(sides), len(X)), device=X.device)
    return windows[(torch.arange(len(X), device=X.device), *starts)]


def safe_augmentation(model: nn.Module, validation: Labelled) -> Augmentation:
    """The changes that a model trained without any can see through.

    Mirroring is judged class by class: a shirt is still a shirt, but a 2 is no longer a 2. A number
    to predict may be a position or an angle, so its samples are left as they are.
    """
    X, y = validation
    if X.ndim < 3 or y.is_floating_point():
        return Augmentation()

    def recognised(samples: Tensor) -> Tensor:
        return y.bincount((outputs_of(model, samples).argmax(1) == y).float())

    needed = KEPT_SHARE * recognised(X)
    shift = max(1, round(SHIFT_SHARE * (X.shape[2] if X.ndim == 3 else min(X.shape[2:]))))
    may_shift = recognised(shifted(X.float(), shift)).sum() > needed.sum()
    mirrored = (recognised(X.flip(3)) > needed).nonzero()[:, 0].tolist() if X.ndim == 4 else []
    return Augmentation(shift if may_shift else 0, tuple(mirrored))
