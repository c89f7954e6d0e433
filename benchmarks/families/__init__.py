"""Public tables of trained networks, each with a builder. README.md gives the sources.

A family's module is imported on first use, so a missing package loses that family alone.
"""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from torch import nn

from entanglement.data import resolve_data_dir

SAMPLES = Path(__file__).parent / "tables"
MOST_ROWS = 200


@dataclass(frozen=True)
class Family:
    """One search space or model zoo.

    Attributes:
        name: The key in `FAMILIES`, and the name of the module that holds `build`.
        input_shape: One input, without the batch axis; `(length,)` for token models.
        classes: The size of the output's last axis.
        vocabulary: The number of token ids, or None where inputs are real numbers.
        needs: Packages to install besides nasprobe's own.
        file: The whole table's name, where that is not `<name>.csv`.
        task: The column that the tables offer as `accuracy`.
    """

    name: str
    input_shape: tuple[int, ...]
    classes: int
    vocabulary: int | None = None
    needs: tuple[str, ...] = ()
    file: str | None = None
    task: str = "accuracy"

    @property
    def lacks(self) -> str | None:
        """What must be added before its sample can be run."""
        if missing := [package for package in self.needs if not find_spec(package)]:
            return f"the packages {' and '.join(missing)}"
        return None if self._sample.exists() or self._whole.exists() else f"truth/{self.file}"

    def sample(self) -> pd.DataFrame:
        """The fixed sample, in random order: `arch`, `accuracy` (higher is better) and others."""
        if self._sample.exists():
            return self._read(self._sample)
        odd_rows = self.table()[1::2]  # the even ones chose the constants of the score for cells
        return odd_rows.sample(MOST_ROWS, random_state=0).reset_index(drop=True)

    def table(self) -> pd.DataFrame:
        """The whole table, from `truth/` in the data folder."""
        return self._read(self._whole)

    def build(self, arch: str) -> nn.Module:
        """The untrained network, with weights from torch's global generator."""
        return self._module.build(arch)

    def example(self):
        """Made-up inputs, for a family that takes neither images nor text."""
        return self._module.example() if hasattr(self._module, "example") else None

    def inputs(self, side: int | None = None) -> dict:
        """A `Scorer`'s keywords: the made-up inputs, or else the shape, of images at ``side``."""
        if (example := self.example()) is not None:
            return {"example": example}
        return {"input_shape": (3, side, side) if side else self.input_shape}

    @property
    def _module(self):
        return import_module(f"{__name__}.{self.name}")

    @property
    def _sample(self) -> Path:
        return SAMPLES / f"{self.name}.csv"

    @property
    def _whole(self) -> Path:
        return resolve_data_dir(None) / "truth" / (self.file or f"{self.name}.csv")

    def _read(self, path: Path) -> pd.DataFrame:
        table = pd.read_csv(path, dtype={"arch": str, "edges": str, "ops": str})
        if "arch" not in table:
            table["arch"] = table["ops"] + ":" + table["edges"]
        return table.assign(accuracy=table[self.task])


FAMILIES: dict[str, Family] = {
    family.name: family
    for family in [
        Family("nb201", (3, 32, 32), 10, task="cifar10"),
        Family("nb101", (3, 32, 32), 10, file="nb101_sample.csv", task="cifar10"),
        Family("transnas_micro", (3, 256, 256), 75, task="class_object"),
        Family("transnas_macro", (3, 256, 256), 75, task="class_object"),
        Family("accel_nasbench", (3, 224, 224), 1000),
        Family("darts_surrogate", (3, 32, 32), 10),
        Family("vitbench_pit", (3, 224, 224), 100, task="cifar100"),
        Family("nasbench_nlp", (70,), 33278, vocabulary=33278),
        Family("zoo_cifar10", (3, 32, 32), 10, needs=("pytorchcv", "torchvision")),
        Family("macro", (3, 32, 32), 10),
        Family("flexibert", (128,), 2, vocabulary=30522),
        Family("fcnet", (9,), 1, task="protein"),
        Family("gnn_arxiv", (64, 128), 40),
        Family("graph2nn_mlp", (3, 32, 32), 10),
        Family("zoo_imagenet", (3, 224, 224), 1000, needs=("timm", "torchvision")),
    ]
}
