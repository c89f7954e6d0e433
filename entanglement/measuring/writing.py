"""A measurement as JSON, and as the rows of a table."""

from typing import Any

from entanglement.common import plain
from entanglement.measuring.records import Measurement, Pair


def as_payload(result: Measurement) -> dict[str, Any]:
    """A curvature is null where it could not be had, and absent where it was not asked for."""
    payload, settings = plain(result), result.settings
    asked = settings["hessian_pairs"] if "hessian" in settings["measures"] else 0
    payload["pairs"][asked:] = [
        {name: value for name, value in pair.items() if value is not None}
        for pair in payload["pairs"][asked:]
    ]
    return payload


def as_rows(result: Measurement) -> list[dict[str, Any]]:
    return [*map(_pair_row, result.pairs)] or _dimension_rows(result)


def _pair_row(pair: Pair) -> dict[str, Any]:
    return {
        "class_a": pair.classes[0],
        "class_b": pair.classes[1],
        "n_samples": pair.n_samples,
        "entanglement": pair.entanglement,
        "interval_low": pair.interval[0],
        "interval_high": pair.interval[1],
        "nonlinear_error": pair.nonlinear_error,
        "reading": pair.reading,
        "lsvc_train_accuracy": pair.lsvc_train_accuracy,
        "lsvc_test_accuracy": pair.lsvc_test_accuracy,
        "curvature": pair.curvature,
    }


def _dimension_rows(result: Measurement) -> list[dict[str, Any]]:
    by_class = [{"class": name, **values} for name, values in result.class_dimension.items()]
    return [{"class": None, **result.intrinsic_dimension}, *by_class]
