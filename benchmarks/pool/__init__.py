"""Two pools of 40 networks of four kinds, trained on data sets that want different ones.

The first chose the constants of the score's term for labels. The second has other networks and
other data, and chose nothing.
"""

from pathlib import Path

import pandas as pd
import torch
from torch.nn import functional

from entanglement.common import run_tasks
from entanglement.training import FusedAdamW
from pool import networks, sets

TABLE = Path(__file__).parent / "trained.csv"
POOLS = {
    "first": (
        *("fashion", "fashion shuffled", "cifar10", "spoken", "spoken shuffled"),
        *("cells", "mobilenets", "tips"),
    ),
    "second": ("mnist", "mnist shuffled", "svhn", "speakers", "sst2", "fares"),
}
STEPS = {"accuracy": 800, "short": 80}
BATCH, RATE, WEIGHT_DECAY = 64, 0.005, 0.01


def trained() -> pd.DataFrame:
    """A row for each network on each data set. What the table lacks is trained, and added."""
    if not TABLE.exists():
        TABLE.write_text(",".join(["pool", "data", "arch", *STEPS]) + "\n")
    done = set(pd.read_csv(TABLE)[["pool", "data", "arch"]].itertuples(index=False, name=None))
    wanted = [
        (pool, data, arch)
        for seed, (pool, names) in enumerate(POOLS.items())
        for data in names
        for arch in networks.draw(seed)
    ]
    missing = [row for row in wanted if row not in done]
    for row, results in run_tasks(_results, None, missing, 2, differentiates=True):
        with TABLE.open("a") as table:
            print(*row, *(f"{result:.2f}" for result in results), sep=",", file=table)
    return pd.read_csv(TABLE)


def _results(_, row: tuple[str, str, str]) -> list[float]:
    return [train(*row[1:], steps) for steps in STEPS.values()]


def train(data: str, arch: str, steps: int) -> float:
    """Test accuracy or R², in points, after one cycle of AdamW."""
    (X, y), test = sets.load(data)
    torch.manual_seed(0)
    model = networks.build(arch, X.shape[1:], test.outputs)
    optimiser = FusedAdamW(list(model.parameters()), WEIGHT_DECAY)
    for step, rows in enumerate(torch.randint(len(y), (steps, BATCH))):
        outputs = model(X[rows]).squeeze(1)
        loss = functional.mse_loss if y.is_floating_point() else functional.cross_entropy
        model.zero_grad()
        loss(outputs, y[rows]).backward()
        done = (step + 1) / steps
        rate = RATE * min(10 * done, (1 - done) / 0.9)
        optimiser.step([weight.grad for weight in optimiser.weights], rate)
    with torch.no_grad():
        outputs = model.eval()(test.X).squeeze(1)
    if y.is_floating_point():
        return 100 * (1 - functional.mse_loss(outputs, test.y) / test.y.var()).item()
    return 100 * (outputs.argmax(1) == test.y).float().mean().item()
