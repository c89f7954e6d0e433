"""Measure how hard a labelled data set is, and where."""

from typing import TYPE_CHECKING

from entanglement.common import VERSION as __version__
from entanglement.common import InputError
from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.auditing import audit
    from entanglement.auditing.inspection import can_audit
    from entanglement.auditing.records import Audit
    from entanglement.measuring import measure
    from entanglement.measuring.records import Measurement, Pair
    from entanglement.pruning import prune
    from entanglement.samples.learning import LearningCurve, learning_curve
    from entanglement.samples.needed import sample_complexity
    from entanglement.studies.main import study
    from entanglement.studies.regression import regress
else:
    __getattr__ = lazy_exports(__name__)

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
