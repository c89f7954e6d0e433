"""How many samples a data set needs: learning curves, and where they cross a target."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.samples.api import sample_complexity
    from entanglement.samples.fitting import learning_curve
    from entanglement.samples.result import LearningCurve
else:
    __getattr__, __dir__ = lazy_exports(__name__)
