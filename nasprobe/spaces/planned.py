"""What the built-in spaces of choices share: their strings, their sampling and their size."""

import functools
import random
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

from torch import nn

from entanglement.common import InputError, check_choice
from nasprobe.inputs.tasks import Task
from nasprobe.spaces.choices import ChoiceSpace, Labels
from nasprobe.spaces.plan import Plan

FOLLOWING = 0.5
FIELD = re.compile(r"\{(\w+)\}")


class PlannedSpace(ChoiceSpace):
    """A subclass declares its ``options``, and writes its network as a `Plan`.

    Keywords replace options with some of their values, as in ``ConvNet(kernel=[3])``.

    Attributes:
        pattern: How a string is written: parts that hold ``{choice}``, joined by dashes.
        defaults: The labels of the last parts, which a string may leave out.
        growing: The choices whose later options make a larger network.
    """

    pattern: ClassVar[str]
    defaults: Mapping[str, str] = MappingProxyType({})
    growing: ClassVar[Sequence[str]]

    def __init__(self, **narrowed: Iterable[Any]) -> None:
        options = dict(self.options)
        for name, values in narrowed.items():
            whole = options[name := check_choice("choice", name, options)]
            wanted = list(values) if isinstance(values, Iterable) else []
            if not wanted or any(value not in whole for value in wanted):
                raise InputError(f"{name} must be a list of some of {whole}, not {values!r}.")
            options[name] = [value for value in whole if value in wanted]
        super().__init__(options)

    @abstractmethod
    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> Plan: ...

    def build(self, arch: str, task: Task) -> nn.Module:
        return self._plan(task, self.choices(arch)).build()

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        plan = self._plan(task, self.choices(arch))
        return plan.params, plan.flops

    def positions(self, arch: str, task: Task) -> list[int]:
        """Of each convolution and linear layer."""
        return self._plan(task, self.choices(arch)).positions

    def sample(self, rng: random.Random) -> str:
        """Each option is as likely as any other, but those that set the size tend to agree.

        Independent draws would nearly all be of middling size, and a tight limit would find none.
        """
        scale, labels = rng.random(), {}
        for name, values in self._values.items():
            follows = name in self.growing and rng.random() < FOLLOWING
            labels[name] = list(values)[int(len(values) * (scale if follows else rng.random()))]
        return self._join(labels)

    def _join(self, labels: Labels) -> str:
        text = self.pattern.format_map(labels)
        is_usual = self.defaults.items() <= labels.items()
        return text.rsplit("-", len(self.defaults))[0] if is_usual else text

    def _split(self, arch: Any) -> Labels:
        return self._match(str(arch), self.pattern)

    def _match(self, text: str, pattern: str) -> Labels:
        parts, forms = text.strip().lower().split("-"), pattern.split("-")
        if not len(forms) - len(self.defaults) <= len(parts) <= len(forms):
            raise InputError(
                f"An architecture of {self.name} has {len(forms)} parts joined by dashes, as in "
                f"{self.sample(random.Random(0))}, but {text!r} has {len(parts)}."
            )
        labels = dict(self.defaults)
        for part, form in zip(parts, forms, strict=False):
            if not (match := _expression(form).fullmatch(part.strip())):
                valid = (f"{n} is one of {', '.join(self._values[n])}" for n in FIELD.findall(form))
                raise InputError(
                    f"The part {part!r} of {text!r} must be written {form}: {'; '.join(valid)}."
                )
            labels |= match.groupdict()
        return labels


@functools.cache
def _expression(form: str) -> re.Pattern:
    return re.compile(FIELD.sub(r"(?P<\1>.+?)", form))
