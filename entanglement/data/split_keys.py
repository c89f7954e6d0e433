"""What a split may go by: each sample's group or time, from a column or from the caller."""

import re
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from entanglement.common import InputError
from entanglement.data.encoding import DROPPED, IDENTIFIER, Column

if TYPE_CHECKING:
    from entanglement.data.columns import Cells

Role = Literal["group", "time"]
GROUP_NAME = re.compile(
    r"(?i)(^|[\W_])(patient|subject|participant|person|individual|speaker|writer|author|user|"
    r"customer|client|student|player|animal|household|site|hospital|school|session|batch|device|"
    r"machine|recording)([\W_]?(id|no|nr|number|code|name|key))?$|^groups?$"
)
TIME_NAME = re.compile(r"(?i)(^|[\W_])(timestamps?|dates?|datetime)$")
BIRTH_NAME = re.compile(r"(?i)birth|born|^dob$")
# A column with fewer values than these is a category or a measurement, unless its name says more.
FEWEST_NAMED, FEWEST_TEXTS, FEWEST_NUMBERS, FEWEST_TIMES = 4, 10, 20, 4
MOST_DISTINCT_SHARE = 0.8


class SplitKey(NamedTuple):
    """A group or a time for each sample.

    ``values`` are a group's text, which is empty if it is unknown, or a time as a number, which is
    then NaN. ``standing`` says whether the user ``asked`` for this key, its column is ``named``
    like one, or its values alone make it ``possible``.
    """

    role: Role
    name: str
    values: np.ndarray
    standing: Literal["asked", "named", "possible"]


def column_named(option: Any) -> str | None:
    """The column that ``group=`` or ``time=`` names, if it holds neither values nor "none"."""
    is_name = isinstance(option, str | int) and str(option).lower() != "none"
    return str(option) if is_name else None


def described(option: Any) -> Any:
    """An option such as ``group=``, as it goes into a result's settings."""
    return option if option is None or isinstance(option, str | int) else "a value for each sample"


def asked_key(role: Role, cells: "Cells") -> SplitKey:
    from entanglement.data.columns import moments

    values = cells.texts if role == "group" else moments(cells)
    return SplitKey(role, cells.name, values, "asked")


def possible_key(cells: "Cells", how: Column) -> SplitKey | None:
    """The key that a column could be, which the user did not ask for."""
    from entanglement.data.columns import ID_NAME, fit, moments

    if how.note == DROPPED:  # dropping a patient's id does not make the visits independent
        try:
            how = fit(cells)
        except InputError:  # it may have been dropped because it can't be read
            return None
    if how.kind == "date" or (cells.are_numeric and TIME_NAME.search(how.name)):
        times = moments(cells)
        is_time = len(np.unique(times)) >= FEWEST_TIMES and not BIRTH_NAME.search(how.name)
        return SplitKey("time", how.name, times, "named") if is_time else None
    if how.kind not in ("number", "category") and how.note != IDENTIFIER:
        return None
    is_named = how.note == IDENTIFIER or ID_NAME.search(how.name) or GROUP_NAME.search(how.name)
    fewest = FEWEST_NAMED if is_named else FEWEST_NUMBERS if how.kind == "number" else FEWEST_TEXTS
    distinct = cells.series.dropna().unique()
    if not fewest <= len(distinct) <= MOST_DISTINCT_SHARE * cells.series.count():
        return None
    if how.kind == "number" and (how.unit or (moments(cells) % 1 > 0).any()):
        return None
    return SplitKey("group", how.name, cells.texts, "named" if is_named else "possible")


def cells_of(name: str, values: Any, count: int) -> "Cells":
    """A value for each of ``count`` samples, as a column."""
    import pandas as pd

    from entanglement.data.columns import Cells
    from entanglement.data.table import Table

    values = values.detach().cpu() if hasattr(values, "detach") else values
    values = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has the shape {values.shape}, and there are {count:,} samples. Give a "
            "column's name, or one value for each sample."
        )
    values = values.astype(str) if values.dtype.kind == "S" else values
    frame = pd.DataFrame({name: values.ravel()}).infer_objects()
    return Cells(Table.of_frame("arrays", frame), 0, name, embeds=False)
