"""Small networks, and the one trainer that fits them: one at a time, or many at once."""

from entanglement.training.trainer import (
    FusedAdamW,
    Recipe,
    accuracies,
    predictions,
    probabilities,
    train_classifier,
    train_stack,
)

__all__ = [
    "FusedAdamW",
    "Recipe",
    "accuracies",
    "predictions",
    "probabilities",
    "train_classifier",
    "train_stack",
]
