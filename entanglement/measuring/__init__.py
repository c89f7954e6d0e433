"""How entangled a labelled data set is: by class pair, by curvature and by dimension."""

from entanglement.measuring.api import measure
from entanglement.measuring.result import Measurement, Pair
