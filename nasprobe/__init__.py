"""Choose a neural architecture without training it."""

from typing import TYPE_CHECKING

from entanglement.common.errors import InputError
from entanglement.common.lazy import lazy_exports
from entanglement.common.version import VERSION as __version__

if TYPE_CHECKING:
    from nasprobe.evaluation.evaluating import evaluate
    from nasprobe.inputs.tasks import Task
    from nasprobe.measures.angles import angle_stats
    from nasprobe.measures.fisher import fisher_s
    from nasprobe.methods.method import Method
    from nasprobe.picking.main import pick
    from nasprobe.picking.prediction import load
    from nasprobe.picking.preview import write_report
    from nasprobe.result import Result
    from nasprobe.running.stored import results
    from nasprobe.scorer import Scorer
    from nasprobe.searching.algorithms import search
    from nasprobe.searching.sampler import GuidedSampler as GuidedSampler
    from nasprobe.spaces.building import build
    from nasprobe.spaces.space import Space

__all__ = [
    "InputError",
    "Method",
    "Result",
    "Scorer",
    "Space",
    "Task",
    "__version__",
    "angle_stats",
    "build",
    "evaluate",
    "fisher_s",
    "load",
    "pick",
    "results",
    "search",
    "write_report",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "methods.method": ["Method"],
        "picking.main": ["pick"],
        "picking.prediction": ["load"],
        "picking.preview": ["write_report"],
        "result": ["Result"],
        "evaluation.evaluating": ["evaluate"],
        "running.stored": ["results"],
        "scorer": ["Scorer"],
        "spaces.space": ["Space"],
        "inputs.tasks": ["Task"],
        "measures.angles": ["angle_stats"],
        "spaces.building": ["build"],
        "measures.fisher": ["fisher_s"],
        "searching.algorithms": ["search"],
        "searching.sampler": ["GuidedSampler"],  # not in __all__, since it needs the optuna extra
    },
)


def __dir__() -> list[str]:
    return __all__
