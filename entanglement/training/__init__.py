"""Small networks, and the trainer that fits them: one at a time, or many at once."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.training.trainer import FusedAdamW
else:
    __getattr__, __dir__ = lazy_exports(__name__)
