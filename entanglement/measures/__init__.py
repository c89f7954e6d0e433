"""The mathematics of the data side: separation, boundaries and intrinsic dimension."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.measures.cosines import centred, directions, pair_cosines
    from entanglement.measures.dimension import estimate_dimensions
    from entanglement.measures.fisher import (
        REFERENCE_ALPHA,
        fisher_dimension,
        most_fisher_dimension,
    )
    from entanglement.measures.metrics import METRIC_ERRORS, Predicted, find_scorer
    from entanglement.measures.ridge import left_out_errors
    from entanglement.measures.separation.held_out import wilson_interval
    from entanglement.measures.separation.pair import linear_error
    from entanglement.measures.separation.sampling import class_samples
else:
    __getattr__ = lazy_exports(__name__)
