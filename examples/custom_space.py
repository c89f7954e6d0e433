"""A search space of your own: small residual networks.

From this folder, the shell can use it too:

    nasprobe search --space custom_space:space --budget 8 --max-params 20k
"""

from torch import Tensor, nn

from nasprobe import Scorer, Space, Task, search


class Block(nn.Module):
    def __init__(self, width: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            activation(), nn.Conv2d(width, width, 3, padding="same"), nn.BatchNorm2d(width)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.branch(inputs)


def small_resnet(task: Task, width: int, depth: int, activation: type[nn.Module]) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(task.channels, width, 3, stride=2, padding=1),
        *(Block(width, activation) for _ in range(depth)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(width, task.classes),
    )


space = Space.from_choices(
    small_resnet, {"width": [8, 12, 16], "depth": [1, 2, 3], "activation": [nn.ReLU, nn.GELU]}
)

if __name__ == "__main__":
    best = search(Scorer(space), budget=12, max_params="5k", shortlist=4)
    print(best[["arch", "score", "params"]].to_string(index=False))
    print("The best:", space.choices(best.arch[0]))
