"""What a result is kept under: a name and, unless that says it all, the network's digest."""

from entanglement.common import InputError
from nasprobe.networks.isolation import isolated
from nasprobe.protocol import Protocol
from nasprobe.running.store import key_fields, keyed
from nasprobe.spaces.custom import CustomSpace
from nasprobe.spaces.space import Space, module_probe


def is_built_in(space: Space) -> bool:
    """Whether a string always stands for the same network, which no user's code can change."""
    return type(space).__module__.startswith("nasprobe.") and not isinstance(space, CustomSpace)


def network_key(space: Space, arch: str, protocol: Protocol) -> str:
    if is_built_in(space):
        return arch
    with isolated(protocol):
        return keyed(arch, module_probe(space, arch, protocol).digest(with_training=True))


def is_rebuilt(space: Space, key: str, protocol: Protocol) -> bool:
    """Whether the space still has the network that ``key`` was given to."""
    try:
        return network_key(space, space.parse(key_fields(key)["arch"]), protocol) == key
    except InputError:
        return False
