"""Generated networks for every kind of input, and other ways to write the same functions."""

import math
from dataclasses import dataclass, replace

import torch
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

CHANNELS, VOCABULARY, CLASSES = 3, 40, 4
SHAPES = {"images": (CHANNELS, 8, 8), "series": (CHANNELS, 12), "vectors": (12,), "tokens": (12,)}


def example(form):
    source = torch.Generator().manual_seed(0)
    if form == "tokens":
        return torch.randint(VOCABULARY, (16, *SHAPES[form]), generator=source)
    return torch.randn(16, *SHAPES[form], generator=source)


class Lambda(nn.Module):
    def __init__(self, run, *parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleList(parts)

    def forward(self, x):
        return self.run(x, *self.parts)


def layer(form, inputs, outputs, kernel=3):
    """Channels are on axis 1 in every form."""
    if form == "vectors":
        return nn.Linear(inputs, outputs)
    kind = nn.Conv2d if form == "images" else nn.Conv1d
    return kind(inputs, outputs, kernel, padding=kernel // 2)


def output_slices(form, inputs, outputs, kernel):
    parts = [layer(form, inputs, len(part), kernel) for part in torch.arange(outputs).chunk(4)]
    return Lambda(lambda x, *parts: torch.cat([part(x) for part in parts], 1), *parts)


def written_slices(form, inputs, outputs, kernel):
    def run(x, first, second):
        y = x.new_empty(len(x), outputs, *x.shape[2:])
        y[:, : outputs // 2] = first(x)
        y[:, outputs // 2 :] = second(x)
        return y

    return Lambda(run, *(layer(form, inputs, outputs // 2, kernel) for _ in range(2)))


def input_slices(form, inputs, outputs, kernel):
    parts = [layer(form, len(part), outputs, kernel) for part in torch.arange(inputs).chunk(4)]
    return Lambda(lambda x, *ps: sum(p(c) for p, c in zip(ps, x.chunk(4, 1), strict=True)), *parts)


def two_halves(form, inputs, outputs, kernel):
    parts = layer(form, inputs, outputs, kernel), layer(form, inputs, outputs, 1)
    return Lambda(lambda x, first, second: first(x) + second(x), *parts)


def then_linear(form, inputs, outputs, kernel):
    return nn.Sequential(layer(form, inputs, outputs, kernel), layer(form, outputs, outputs, 1))


def after_linear(form, inputs, outputs, kernel):
    return nn.Sequential(layer(form, inputs, inputs, 1), layer(form, inputs, outputs, kernel))


def through_wider(form, inputs, outputs, kernel):
    wide = 4 * outputs
    return nn.Sequential(layer(form, inputs, wide, kernel), input_slices(form, wide, outputs, 1))


def unfolded(form, inputs, outputs, kernel):
    def run(x, dense):
        for axis in range(2, axes := x.ndim):
            padding = (0, 0) * (x.ndim - 1 - axis) + (kernel // 2,) * 2
            x = functional.pad(x, padding).unfold(axis, kernel, 1)
        return dense(x.movedim(1, axes - 1).flatten(axes - 1)).movedim(-1, 1)

    axes = {"images": 2, "vectors": 0}.get(form, 1)
    return Lambda(run, nn.Linear(inputs * kernel**axes, outputs))


def cast_and_scaled(form, inputs, outputs, kernel):
    whole = layer(form, inputs, outputs, kernel)
    return Lambda(lambda x, part: part(x.contiguous().clone().double().float()) * 0.5, whole)


LAYERS = (
    *(layer, output_slices, written_slices, input_slices, two_halves),
    *(then_linear, after_linear, through_wider, unfolded, cast_and_scaled),
)
ACTIVATIONS = {
    "relu": (
        functional.relu,
        lambda x: x.clamp(min=0),
        lambda x: x * (x > 0),
        lambda x: torch.where(x > 0, x, torch.zeros_like(x)),
        lambda x: (x + x.abs()) / 2,
        lambda x: x.relu().relu_(),
        lambda x: torch.maximum(x, x.new_zeros(())),
        lambda x: torch.cat([part.relu() for part in x.chunk(2, 1)], 1),
        lambda x: (x.relu() + x.relu()) / 2,
    ),
    "silu": (functional.silu, lambda x: x * x.sigmoid(), lambda x: x / (1 + (-x).exp())),
    "gelu": (functional.gelu, lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
    "tanh": (torch.tanh, lambda x: 2 * (2 * x).sigmoid() - 1),
    "none": (lambda x: x, lambda x: 2 * x + 1, lambda x: functional.leaky_relu(x, 1.0)),
}
NORMS = (
    lambda x: functional.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1),
    lambda x: (c := x - x.mean(1, True)) * (c.pow(2).mean(1, True) + 1e-5).rsqrt(),
    lambda x: (x - x.mean(1, True)) / (x.var(1, False, True) + 1e-5).sqrt(),
)


def attention(width, heads, spelling):
    """On ``(samples, tokens, width)``."""
    size = width // heads

    def attend(q, k, v):
        return (q @ k.mT / math.sqrt(size)).softmax(-1) @ v

    def fused(x, qkv, mix):
        q, k, v = qkv(x).unflatten(2, (3, heads, size)).permute(2, 0, 3, 1, 4)
        product = functional.scaled_dot_product_attention if spelling == 1 else attend
        return mix(product(q, k, v).transpose(1, 2).flatten(2))

    def by_head(x, *parts):
        groups = (parts[at : at + 4] for at in range(0, len(parts), 4))
        return sum(mix(attend(q(x), k(x), v(x))) for q, k, v, mix in groups)

    if spelling == 0:
        stock = nn.MultiheadAttention(width, heads, batch_first=True)
        return Lambda(lambda x, part: part(x, x, x)[0], stock)
    if spelling < 3:
        return Lambda(fused, nn.Linear(width, 3 * width), nn.Linear(width, width))
    sides = [(width, size)] * 3 + [(size, width)]
    return Lambda(by_head, *(nn.Linear(*side) for _ in range(heads) for side in sides))


def attending(width, spelling):
    def run(x, part):
        return x + part(x.flatten(2).mT).mT.reshape(x.shape)

    return Lambda(run, attention(width, 2, spelling % 4))


@dataclass(frozen=True)
class Block:
    width: int
    kernel: int
    activation: str
    has_norm: bool
    has_skip: bool
    has_attention: bool


@dataclass(frozen=True)
class Design:
    form: str
    blocks: tuple[Block, ...]

    def changed(self, **changes):
        """Each change is a value, or a function of the block."""
        blocks = (
            replace(block, **{k: v(block) if callable(v) else v for k, v in changes.items()})
            for block in self.blocks
        )
        return replace(self, blocks=tuple(blocks))

    def build(self, choose=lambda options: options[0], beside=None):
        """``choose`` picks each spelling, and ``beside`` makes a part to add to each layer."""
        form, parts = self.form, []
        inputs = {"vectors": SHAPES["vectors"][0], "tokens": 8}.get(form, CHANNELS)
        if form == "tokens":
            parts += [nn.Embedding(VOCABULARY, inputs), Lambda(lambda x: x.mT)]
        for block in self.blocks:
            sizes = form, inputs, block.width, block.kernel
            body = [choose(LAYERS)(*sizes)]
            if beside:
                body = [Lambda(lambda x, main, side: main(x) + side(x), body[0], beside(*sizes))]
            body += [Lambda(choose(NORMS))] * block.has_norm
            body = nn.Sequential(*body, Lambda(choose(ACTIVATIONS[block.activation])))
            is_residual = block.has_skip and inputs == block.width
            parts.append(Lambda(lambda x, part: x + part(x), body) if is_residual else body)
            if block.has_attention and form != "vectors":
                parts.append(attending(block.width, choose(range(4))))
            inputs = block.width
        pooling = Lambda(lambda x: x.flatten(2).mean(2) if x.ndim > 2 else x)
        return nn.Sequential(*parts, pooling, nn.Linear(inputs, CLASSES))


def designs(forms=tuple(SHAPES), **fixed):
    free = {
        "width": st.sampled_from([8, 16, 32]),
        "kernel": st.sampled_from([1, 3]),
        "activation": st.sampled_from(["relu", "silu", "gelu", "tanh"]),
        **dict.fromkeys(("has_norm", "has_skip", "has_attention"), st.booleans()),
    }
    blocks = st.builds(Block, **free | {name: st.just(value) for name, value in fixed.items()})
    return st.builds(
        Design, st.sampled_from(forms), st.lists(blocks, min_size=1, max_size=4).map(tuple)
    )
