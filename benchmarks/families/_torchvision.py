"""Import a model zoo even where torchvision was compiled for another build of PyTorch."""

import sys
from importlib import import_module

import torch


def import_beside_torchvision(name):
    """Import `name`, which imports torchvision but uses none of its compiled operators.

    Where those fail to load, torchvision still expects two to be declared, and stops on import.
    """
    try:
        import_module("torchvision")
    except RuntimeError as error:
        if "torchvision::nms" not in str(error):
            raise
        for module in [module for module in sys.modules if module.startswith("torchvision.")]:
            del sys.modules[module]
        for operator in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float overlap) -> Tensor"
            )
    return import_module(name)
