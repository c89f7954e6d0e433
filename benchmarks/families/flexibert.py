"""FlexiBERT's small encoders, as Serianni and Kalita (2023) trained them: with plain attention."""

import itertools
import json

import torch
from torch import nn

VOCABULARY, EMBEDDING, POSITIONS, DROPOUT = 30522, 128, 512, 0.1


class Layer(nn.Module):
    def __init__(self, hidden, heads, depth, width):
        super().__init__()
        self.heads, self.drop = heads, nn.Dropout(DROPOUT)
        self.query, self.key, self.value, self.mix = (nn.Linear(hidden, hidden) for _ in range(4))
        widths = [hidden, 4 * hidden] + [width] * (depth - 1)
        stack = [
            part for a, b in itertools.pairwise(widths) for part in (nn.Linear(a, b), nn.GELU())
        ]
        self.feed = nn.Sequential(*stack, nn.Linear(widths[-1], hidden))
        self.first_norm, self.second_norm = (nn.LayerNorm(hidden, 1e-12) for _ in range(2))

    def forward(self, x):
        q, k, v = (
            part(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        weights = self.drop((q @ k.transpose(2, 3) / q.shape[-1] ** 0.5).softmax(-1))
        x = self.first_norm(x + self.drop(self.mix((weights @ v).transpose(1, 2).flatten(2))))
        return self.second_norm(x + self.drop(self.feed(x)))


class Encoder(nn.Module):
    def __init__(self, hidden, *layers):
        super().__init__()
        self.token, self.position, self.segment = (
            nn.Embedding(n, EMBEDDING) for n in (VOCABULARY, POSITIONS, 2)
        )
        self.body = nn.Sequential(
            nn.LayerNorm(EMBEDDING, 1e-12),
            nn.Dropout(DROPOUT),
            nn.Identity() if hidden == EMBEDDING else nn.Linear(EMBEDDING, hidden),
            *(Layer(hidden, *layer) for layer in layers),
        )
        self.head = nn.Linear(hidden, 2)
        for part in self.modules():
            if isinstance(part, (nn.Linear, nn.Embedding)):
                nn.init.normal_(part.weight, std=0.02)
            if isinstance(part, nn.Linear):
                nn.init.zeros_(part.bias)

    def forward(self, ids):
        places = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        return self.head(
            self.body(
                self.token(ids) + self.position(places) + self.segment(torch.zeros_like(ids))
            )[:, 0]
        )


def build(arch):
    return Encoder(*json.loads(arch))
