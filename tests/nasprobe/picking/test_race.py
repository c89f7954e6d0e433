import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from nasprobe.picking.models import Labelled, Scaled
from nasprobe.picking.race import Cycle, channels_last, safe_augmentation, shifted, train


@pytest.mark.parametrize("shape", [(2, 9), (3, 6, 7)])
def test_a_shift_is_a_window_of_the_padded_sample(shape):
    X = torch.rand(40, *shape)
    moves = set()
    for sample, moved in zip(X.numpy(), shifted(X, 1).numpy(), strict=True):
        padded = np.pad(sample, [(0, 0)] + [(1, 1)] * (len(shape) - 1), "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, shape).reshape(-1, *shape)
        moves.add([(window == moved).all() for window in windows].index(True))
    assert len(moves) > 1


def test_only_classes_that_survive_a_mirror_are_mirrored():
    patterns = torch.zeros(3, 1, 12, 12)
    patterns[0, :, :, :4] = patterns[1, :, :, 8:] = patterns[2, :, :4] = 1  # left, right, top
    layer = nn.Linear(144, 3, bias=False)
    layer.weight.data = patterns.flatten(1)
    model = Scaled(nn.Sequential(nn.Flatten(), layer), torch.zeros(()), torch.ones(()))
    augmentation = safe_augmentation(model, Labelled(patterns, torch.arange(3)))
    assert (augmentation.shift, augmentation.mirrored) == (1, (2,))


def test_channels_last_keeps_the_gradients_of_a_narrow_strided_shortcut():
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 6, 1, stride=2))
    channels_last(fast := copy.deepcopy(plain))
    X = torch.randn(32, 3, 15, 15)
    for network in plain, fast:
        network(X).square().mean().backward()
    for first, second in zip(plain.parameters(), fast.parameters(), strict=True):
        torch.testing.assert_close(first.grad, second.grad)


def test_vectors_get_a_mean_of_the_weights_and_train_as_they_would_without():
    def trained(shape):
        torch.manual_seed(0)
        X, y, path = torch.randn(64, 6), torch.randint(2, (64,)), []
        model = nn.Sequential(nn.Flatten(), layer := nn.Linear(6, 2))
        model.register_forward_pre_hook(lambda *_: path.append(layer.weight.detach().clone()))
        list(
            train(
                model,
                Labelled(X.reshape(64, *shape), y),
                Cycle(math.inf, epochs=5),
                nn.CrossEntropyLoss(),
            )
        )
        return torch.stack(path), layer.weight.detach()

    (path, mean), (plain_path, last) = trained((6,)), trained((1, 6))
    assert torch.equal(path, plain_path)
    assert not torch.allclose(mean, last, atol=1e-4)
    expected = path[29]  # until step 32 the mean spans under four steps, and so is the latest
    for step in range(33, 50, 4):
        expected = expected + (path[step] - expected) * 32 / step
    torch.testing.assert_close(mean, expected)
