import numpy as np
import torch
from torch import nn

from entanglement.training.networks import StackedConvolution


def test_a_folded_convolution_equals_batch_norm_in_eval_mode():
    layer = StackedConvolution([np.random.default_rng(seed) for seed in (0, 1)], 3, 4, stride=2)
    x = torch.rand(40, 6, 5, 8, generator=torch.Generator().manual_seed(0))
    layer(x)  # moves the running statistics
    expected = layer.eval().norm(nn.functional.conv2d(x, layer.weight, None, 2, 1, 1, 2))
    torch.testing.assert_close(layer(x), expected)
