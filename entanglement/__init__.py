"""Measure how hard a labelled data set is, and where."""

from typing import TYPE_CHECKING

from entanglement.common.errors import InputError
from entanglement.common.lazy import lazy_exports
from entanglement.common.version import VERSION as __version__

if TYPE_CHECKING:
    from entanglement.complexity.regression import regress
    from entanglement.complexity.samples import sample_complexity
    from entanglement.measuring import measure
    from entanglement.pruning import prune

__all__ = ["InputError", "__version__", "measure", "prune", "regress", "sample_complexity"]

__getattr__ = lazy_exports(
    __name__,
    {
        "measure": "entanglement.measuring",
        "prune": "entanglement.pruning",
        "regress": "entanglement.complexity.regression",
        "sample_complexity": "entanglement.complexity.samples",
    },
)
