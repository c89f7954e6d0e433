"""Measure how hard a labelled data set is, and where."""

from typing import TYPE_CHECKING

from entanglement.common import VERSION as __version__
from entanglement.common import InputError, lazy_exports

if TYPE_CHECKING:
    from entanglement.auditing import Audit, audit, can_audit
    from entanglement.measuring import Measurement, Pair, measure
    from entanglement.pruning import prune
    from entanglement.samples import LearningCurve, learning_curve, sample_complexity
    from entanglement.studies import regress, study
else:
    __getattr__, __dir__ = lazy_exports(__name__)

# The other names above are for nasprobe, and are not public.
__all__ = [
    "InputError",
    "__version__",
    "audit",
    "measure",
    "prune",
    "regress",
    "sample_complexity",
    "study",
]
