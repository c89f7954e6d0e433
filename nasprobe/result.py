"""What is known about one architecture."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

OK, DISCONNECTED, NOT_FINITE = "ok", "disconnected", "not_finite"
UNDEFINED_SHARE = 0.999  # of the disconnected score: above that, and below every real one


class NetworkWarning(UserWarning):
    """A score means less than it seems to, as when part of the network was not read."""


@dataclass(frozen=True)
class Result:
    """A score, with the architecture's size and the geometry of its features.

    Each measure is a mean over re-initialisations, and ``<name>_sd`` its standard deviation.
    One that the method does not take, or that is undefined, is ``None``.

    Attributes:
        index: The architecture's official number, if it has one.
        status: ``"ok"``; ``"disconnected"`` if no path leads from the input to the output; or
            ``"not_finite"`` if the output holds NaN or infinity.
        flops: The multiply-adds for one sample. Dead layers count, as they do in ``params``.
        fisher_s: See `fisher_s`, and for the angles `angle_stats`.
    """

    arch: str
    index: int | None
    score: float
    status: str
    params: int
    flops: int
    method: str
    fisher_s: float | None = None
    fisher_s_sd: float | None = None
    f_mean: float | None = None
    f_mean_sd: float | None = None
    f_std: float | None = None
    f_std_sd: float | None = None
    cmean: float | None = None
    cmean_sd: float | None = None
    cstd: float | None = None
    cstd_sd: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The score's terms, further measures and, for a module, the places where it was read."""
    score_se: float | None = None
    """The score's standard error over the initialisations; ``None`` after one."""
    readings: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    """Statistics of the layers, for a calibration. Their names may change with a version."""

    def to_dict(self) -> dict[str, Any]:
        """One flat row: the fields, then the details."""
        row = {name: getattr(self, name) for name in _FIELDS}
        if self.method != "geometry":  # other methods take at most the measure they are named for
            row = {
                name: value
                for name, value in row.items()
                if name not in _MEASURES or name.removesuffix("_sd") == self.method
            }
        return row | dict(self.details)


_NAMES = [item.name for item in fields(Result)]
_MEASURES = _NAMES[_NAMES.index("fisher_s") : _NAMES.index("details")]
_FIELDS = dict.fromkeys([*_NAMES[: _NAMES.index("details")], "score_se"])


def undefined_score(disconnected: float) -> float:
    """The score of a connected network on which the method has no value."""
    return UNDEFINED_SHARE * disconnected


def make_result(known: Mapping[str, Any]) -> Result:
    """Sort values into fields and details, with ``None`` for those that are not finite."""
    own: dict[str, Any] = {}
    details: dict[str, Any] = {}
    for name, value in known.items():
        if isinstance(value, list):  # a tuple that has been through a store
            value = tuple(value)
        is_undefined = isinstance(value, float) and not math.isfinite(value)
        (own if name in _FIELDS or name == "readings" else details)[name] = (
            None if is_undefined else value
        )
    return Result(**own, details=details)
