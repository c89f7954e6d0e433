"""Keep some samples: the sound ones, the best to train on, or those far from the boundary."""

from entanglement.pruning.api import prune
