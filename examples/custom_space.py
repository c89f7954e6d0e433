"""A search space of your own: small residual networks, written as "width-kernel-depth".

From this folder, the shell can use it too:

    nasprobe search --space custom_space:SmallResNets --budget 8 --max-params 20k
"""

import random

from torch import Tensor, nn

from nasprobe import Scorer, Space, Task, search

CHOICES = (8, 12, 16), (1, 3), (1, 2, 3)


class Block(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.ReLU(), nn.Conv2d(width, width, kernel, padding="same"), nn.BatchNorm2d(width)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.branch(inputs)


class SmallResNets(Space):
    name = "small-resnets"

    def sample(self, rng: random.Random) -> str:
        return "-".join(str(rng.choice(options)) for options in CHOICES)

    def mutate(self, arch: str, rng: random.Random) -> str:
        parts, place = arch.split("-"), rng.randrange(len(CHOICES))
        parts[place] = str(rng.choice(CHOICES[place]))
        return "-".join(parts)

    def build(self, arch: str, task: Task) -> nn.Module:
        width, kernel, depth = map(int, arch.split("-"))
        return nn.Sequential(
            nn.Conv2d(task.channels, width, 3, stride=2, padding=1),
            *(Block(width, kernel) for _ in range(depth)),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(width, task.classes),
        )


if __name__ == "__main__":
    found = search(Scorer(SmallResNets()), budget=12, max_params="5k", shortlist=4)
    print(found[["arch", "score", "params", "fisher_s"]].to_string(index=False))
