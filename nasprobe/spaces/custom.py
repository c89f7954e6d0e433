"""A user's own space, from a function and the values of its arguments."""

import copy
import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cloudpickle
from torch import nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import Task
from nasprobe.spaces.choices import ChoiceSpace, Labels

MOST_LISTED = 100_000


class CustomSpace(ChoiceSpace):
    """What `Space.from_choices` gives. An architecture is written ``width=16,depth=3``."""

    def __init__(
        self, build: Callable[..., nn.Module], choices: Mapping[str, Iterable[Any]]
    ) -> None:
        if not isinstance(choices, Mapping) or not choices:
            raise InputError(f"choices must be a dict like {{'width': [16, 32]}}, not {choices!r}.")
        if isinstance(build, nn.Module):
            raise InputError("build must be a function that makes a network, not a module.")
        super().__init__(choices)
        try:
            inspect.signature(build).bind(None, **choices)
        except TypeError as error:
            call = ", ".join(f"{name}=..." for name in choices)
            raise InputError(f"build must take the call build(task, {call}): {error}.") from error
        self._build = build
        name = getattr(build, "__name__", "")
        self.name = name if name.isidentifier() else "choices"
        self.short_heading = " ".join(self._padded({name: name for name in choices})).rstrip()

    def build(self, arch: str, task: Task) -> nn.Module:
        # A module among the values is the caller's, and scoring replaces its weights.
        chosen = {
            name: copy.deepcopy(value) if _holds_module(value) else value
            for name, value in self.choices(arch).items()
        }
        model = self._build(task, **chosen)
        if not isinstance(model, nn.Module):
            raise InputError(f"build must return a torch.nn.Module, but gave {model!r} for {arch}.")
        return model

    def all(self) -> list[str] | None:
        if math.prod(map(len, self._values.values())) > MOST_LISTED:
            return None
        rows = itertools.product(*self._values.values())
        return [self._join(dict(zip(self._values, row, strict=True))) for row in rows]

    def short_name(self, arch: str) -> str:
        return " ".join(self._padded(self._labels(arch))).rstrip()

    def _padded(self, labels: Labels) -> list[str]:
        return [
            labels[name].ljust(max(map(len, (name, *texts))))
            for name, texts in self._values.items()
        ]

    def _join(self, labels: Labels) -> str:
        return ",".join(f"{name}={label}" for name, label in labels.items())

    def _split(self, arch: Any) -> Labels:
        words = re.findall(r"[^\s,]+", re.sub(r"\s*=\s*", "=", str(arch)))
        if len(words) == len(self.options) and "=" not in str(arch):  # as a table shows it
            return dict(zip(self.options, words, strict=True))
        labels = dict(word.split("=", 1) for word in words if "=" in word)
        if len(labels) != len(words):
            example = self._join({name: next(iter(texts)) for name, texts in self._values.items()})
            raise InputError(f"{arch!r} must give each choice once, as in {example}.")
        return labels

    def __getstate__(self) -> bytes:
        """Plain pickling sends a function's name, and a worker can't import a lambda by that."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def _holds_module(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_module, value))
    return isinstance(value, nn.Module)
