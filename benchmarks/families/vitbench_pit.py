"""ViT-Bench-101's PiT space (Wei et al. 2024; Heo et al. 2021): three transformer stages."""

import json

import torch
from torch import nn
from torch.nn import functional as F

GRID = 27  # 16-pixel patches at stride 8 across 224 pixels


class Block(nn.Module):
    def __init__(self, width, heads, ratio):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6),
            nn.Linear(width, ratio * width),
            nn.GELU(),
            nn.Linear(ratio * width, width),
        )

    def forward(self, x):
        q, k, v = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(self.norm(x)).chunk(3, 2)
        )
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Pool(nn.Module):
    """Halve the grid of patches by a depthwise convolution, and widen the class token to match."""

    def __init__(self, c_in, c_out, grid):
        super().__init__()
        self.grid = grid
        self.patches = nn.Conv2d(c_in, c_out, 3, 2, 1, groups=c_in)
        self.token = nn.Linear(c_in, c_out)

    def forward(self, x):
        image = x[:, 1:].transpose(1, 2).unflatten(2, (self.grid, self.grid))
        return torch.cat([self.token(x[:, :1]), self.patches(image).flatten(2).transpose(1, 2)], 1)


class PiT(nn.Module):
    def __init__(self, base_dim, mlp_ratio, depth, num_heads, classes):
        super().__init__()
        widths = [base_dim * heads for heads in num_heads]
        self.embed = nn.Conv2d(3, widths[0], 16, 8)
        self.position = nn.Parameter(0.02 * torch.randn(1, widths[0], GRID, GRID))
        self.token = nn.Parameter(0.02 * torch.randn(1, 1, widths[0]))
        layers, grid = [], GRID
        for stage, width in enumerate(widths):
            if stage:
                layers.append(Pool(widths[stage - 1], width, grid))
                grid = (grid + 1) // 2
            layers += [Block(width, num_heads[stage], mlp_ratio) for _ in range(depth[stage])]
        self.body = nn.Sequential(*layers)
        self.head = nn.Sequential(
            nn.LayerNorm(widths[-1], eps=1e-6), nn.Linear(widths[-1], classes)
        )

    def forward(self, x):
        patches = (self.embed(x) + self.position).flatten(2).transpose(1, 2)
        return self.head(
            self.body(torch.cat([self.token.expand(len(x), -1, -1), patches], 1))[:, 0]
        )


def build(arch, classes=100):
    return PiT(**json.loads(arch), classes=classes)
