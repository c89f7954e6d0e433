"""The mathematics of the data side: separation, boundaries and intrinsic dimension."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.measures.dimension import estimate_dimensions
    from entanglement.measures.fisher import (
        REFERENCE_ALPHA,
        fisher_dimension,
        most_fisher_dimension,
    )
    from entanglement.measures.metrics import METRIC_ERRORS, Predicted, find_scorer
    from entanglement.measures.products import centred, directions, left_out_errors, pair_cosines
    from entanglement.measures.sampling import class_samples
    from entanglement.measures.separation import linear_error
else:
    __getattr__, __dir__ = lazy_exports(__name__)
