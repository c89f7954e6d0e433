"""Several built-in spaces as one, so that one search can choose between them."""

import contextlib
import random
from typing import Any

from torch import nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import Task
from nasprobe.spaces.space import Space


class MixedSpace(Space):
    """No string may belong to two of the ``members``."""

    def __init__(self, *members: Space) -> None:
        self.members, self.name = members, "+".join(member.name for member in members)
        self.options = {
            f"{member.name}.{name}": values
            for member in members
            for name, values in member.options.items()
        }

    def member(self, arch: Any) -> Space:
        for member in self.members:
            with contextlib.suppress(InputError):
                member.parse(arch)
                return member
        raise InputError(f"{arch!r} is not an architecture of {self.name}.")

    def parse(self, arch: Any) -> str:
        return self.member(arch).parse(arch)

    def choices(self, arch: str) -> dict[str, Any]:
        """Those of the other members are ``None``."""
        member = self.member(arch)
        own = {f"{member.name}.{name}": value for name, value in member.choices(arch).items()}
        return dict.fromkeys(self.options) | own

    def sample(self, rng: random.Random) -> str:
        return rng.choice(self.members).sample(rng)

    def mutate(self, arch: str, rng: random.Random) -> str:
        return self.member(arch).mutate(arch, rng)

    def build(self, arch: str, task: Task) -> nn.Module:
        return self.member(arch).build(arch, task)

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        return self.member(arch).size(arch, task)


def own_space(space: Space, arch: str) -> Space:
    """The space that a user would build ``arch`` from."""
    return space.member(arch) if isinstance(space, MixedSpace) else space
