"""A choice's values, and the labels that stand for them in an architecture's string."""

import random
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

from entanglement.common import InputError

Labels = dict[str, str]
"""The text of each choice's value."""


class ChoiceValues(dict[str, Any]):
    """One choice's values by their labels. No step of a search walks through them all."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise InputError(f"A choice must be named like a Python argument, not {name!r}.")
        # A set is refused because its order changes between runs.
        is_listed = isinstance(values, Iterable) and not isinstance(values, str | Set | Mapping)
        for number, value in enumerate(map(_plain, values if is_listed else ()), 1):
            label = _label(value) or f"{type(value).__name__}{number}"
            while label in self and not _equal(self[label], value):
                label += f"_{number}"
            self.setdefault(label, value)
        if not self:
            raise InputError(
                f"The choice {name} needs a list of one or more values, not {values!r}."
            )
        self.labels = list(self)
        self._is_numeric = all(isinstance(value, Real) for value in self.values())
        self._ordered = sorted(self, key=self.__getitem__) if self._is_numeric else self.labels
        self._places = {label: place for place, label in enumerate(self._ordered)}

    def label_of(self, given: Any) -> str | None:
        """``given`` is a value, or a label typed in any way, such as ``.50`` for ``0.5``."""
        given = _plain(given)
        if (label := _label(given) or "") in self and _equal(self[label], given):
            return label
        for matches in (lambda a, b: a is b, _equal):
            for label, value in self.items():
                if matches(value, given):
                    return label
        typed = _spelling(given if isinstance(given, str) else _label(given) or "")
        return next((label for label in self if _spelling(label) == typed), None)

    def neighbour(self, label: str, rng: random.Random) -> str:
        """Of a number the next one up or down, and of anything else any other."""
        ordered, place = self._ordered, self._places[label]
        if self._is_numeric:
            return rng.choice(ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2])
        other = rng.randrange(len(ordered) - 1)
        return ordered[other + (other >= place)]


def check_names(given: Mapping[str, Any], options: Mapping[str, Any], arch: Any) -> None:
    """Refuse ``given`` unless it has exactly the choices in ``options``."""
    if given.keys() != options.keys():
        unknown = [f"has an unknown choice {name!r}" for name in given if name not in options]
        missing = [f"lacks {name}" for name in options if name not in given]
        raise InputError(
            f"{arch!r} {(unknown or missing)[0]}. The choices are: {', '.join(options)}."
        )


def _label(value: Any) -> str | None:
    """Text that stands for ``value`` and holds no separator, if there is any."""
    if isinstance(value, tuple | list):
        parts = [_label(_plain(part)) for part in value]
        return None if None in parts else "x".join(filter(None, parts)) or "empty"
    is_plain = value is None or isinstance(value, str | Real)
    text = str(value) if is_plain else getattr(value, "__name__", "")
    return text if text and all(sign.isalnum() or sign in "_.+-" for sign in text) else None


def _spelling(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text.lower()


def _plain(value: Any) -> Any:
    """NumPy's numbers become Python's."""
    return value.item() if getattr(value, "shape", None) == () else value


def _equal(first: Any, second: Any) -> bool:
    is_simple = isinstance(first, str | Real | tuple | list | dict)
    return first is second or (is_simple and (first == second) is True)
