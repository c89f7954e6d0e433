"""Reading pickles that hold plain data and NumPy arrays, without running their code."""

import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np
from numpy._core import multiarray, numeric

from entanglement.common import InputError

_SAFE_GLOBALS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
    "_codecs.encode": str.encode,
    "numpy.dtype": np.dtype,
    # Arrays name their class only as an argument, so the constructor need not be within reach.
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": vars(multiarray)["scalar"],
    "numpy.core.numeric._frombuffer": vars(numeric)["_frombuffer"],
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if key not in _SAFE_GLOBALS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not plain data")
        return _SAFE_GLOBALS[key]


def read_pickle(stream: IO[bytes], name: object) -> Any:
    """Unpickle containers, numbers, text and arrays, from Python 2 or 3. Refuse all else."""
    try:
        return _DataUnpickler(stream, encoding="latin1").load()
    except Exception as error:  # pickle documents no narrower set for damaged input
        raise InputError(f"Can't read {name}: {error}. Replace it with a sound copy.") from error
