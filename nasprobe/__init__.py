"""Choose a neural architecture without training it."""

from typing import TYPE_CHECKING

from entanglement.common import VERSION as __version__
from entanglement.common import InputError, lazy_exports

if TYPE_CHECKING:
    from nasprobe.evaluation.api import evaluate
    from nasprobe.inputs.tasks import Task
    from nasprobe.measures.features import angle_stats, fisher_s
    from nasprobe.methods.method import Method
    from nasprobe.networks.blocks import BlockMeasures
    from nasprobe.networks.probe import ModuleProbe, Probe
    from nasprobe.picking.api import pick
    from nasprobe.picking.prediction import load
    from nasprobe.picking.preview import write_report
    from nasprobe.result import Result
    from nasprobe.running.store import results
    from nasprobe.scorer import Scorer
    from nasprobe.searching.algorithms import search
    from nasprobe.searching.sampler import GuidedSampler  # not in __all__: it needs an extra
    from nasprobe.settings import Protocol
    from nasprobe.spaces.space import Space, build
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = [
    "BlockMeasures",
    "InputError",
    "Method",
    "ModuleProbe",
    "Probe",
    "Protocol",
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
