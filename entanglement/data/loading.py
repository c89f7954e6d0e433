"""Choosing the reader for a source."""

from pathlib import Path
from typing import Any

from entanglement.data.arrays import from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.locations import resolve_data_dir
from entanglement.data.named import canonical_name, load_named
from entanglement.data.numpy_files import read_npz


def load_dataset(
    source: Any,
    y: Any = None,
    *,
    split: str = "train",
    data_dir: Any = None,
    label: Any = None,
    image_size: int | None = None,
    need_labels: bool = True,
    limit: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Load a named data set, an ``.npz`` file or arrays."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str) and (name := canonical_name(source)):
        return load_named(name, split, resolve_data_dir(data_dir))
    if isinstance(source, str | Path):
        X, y = read_npz(Path(source), split, label)
        return from_arrays(str(source), X, y, need_labels=need_labels)
    if isinstance(source, tuple):
        source, y = source
    return from_arrays("arrays", source, y, need_labels=need_labels)
