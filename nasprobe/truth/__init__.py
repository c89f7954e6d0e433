"""Trained accuracies to judge a score against, from tables and the official benchmark files."""

from nasprobe.truth.loading import load_truth
from nasprobe.truth.record import Truth

__all__ = ["Truth", "load_truth"]
