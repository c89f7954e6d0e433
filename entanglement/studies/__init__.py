"""Studies of sample complexity over designed data sets, and their regressions."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.studies.api import study
    from entanglement.studies.regression import regress
else:
    __getattr__, __dir__ = lazy_exports(__name__)
