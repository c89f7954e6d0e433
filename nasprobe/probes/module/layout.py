"""Finding a network's blocks and its pooled features in the tree of its calls."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torch import nn

from entanglement.common.errors import InputError
from nasprobe.probes.module.calls import Call, CallKey, positions

NORMS = nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm  # subclasses of these often hold an activation


@dataclass(frozen=True)
class Tap:
    """The input or the output of one call."""

    key: CallKey
    is_input: bool
    channels_last: bool

    def __str__(self) -> str:
        return f"{'input' if self.is_input else 'output'} of {self.key[0] or 'the model'}"


@dataclass(frozen=True)
class Block:
    start: Tap
    end: Tap
    positions: int

    def __str__(self) -> str:
        first, last = self.start.key[0] or "the model", self.end.key[0]
        return first if self.start.key == self.end.key else f"{first} to {last}"


@dataclass(frozen=True)
class Layout:
    blocks: tuple[Block, ...]
    features: Tap


def find_layout(root: Call, blocks: Sequence[str] | None, features: str | None) -> Layout:
    """Where to read the network, in the places that the user named or else by its structure."""
    assert root.inputs is not None
    images = len(root.inputs)
    runs = (
        _found_runs(root, images) if blocks is None else [[call] for call in _named(root, blocks)]
    )
    found = []
    for first, last in ((run[0], run[-1]) for run in runs):
        if first.inputs is None or last.output is None:
            raise InputError(
                f"The block {first.key[0]!r} must take and give a tensor of floats. "
                "Name other blocks with blocks= (--blocks)."
            )
        size = positions(last.output, images, last.gives_channels_last)
        found.append(Block(_input_of(first), _output_of(last), size))
    if features is None:
        return Layout(tuple(found), _found_features(root, runs[-1][-1], images))
    return Layout(tuple(found), _output_of(_named(root, [features])[-1]))


def _input_of(call: Call) -> Tap:
    return Tap(call.key, True, call.takes_channels_last)


def _output_of(call: Call) -> Tap:
    return Tap(call.key, False, call.gives_channels_last)


def _named(root: Call, patterns: Sequence[str]) -> list[Call]:
    """The calls of the modules that match, where ``*`` stands for one part of a dotted name."""
    calls = list(root.descendants())
    for pattern in patterns:
        if not any(_matches(call.key[0], pattern) for call in calls):
            names = list(dict.fromkeys(call.key[0] for call in calls))
            close = difflib.get_close_matches(pattern, names, n=5, cutoff=0)
            raise InputError(
                f"The model calls no module named {pattern!r}. Names are those of "
                f"model.named_modules(), such as: {', '.join(close)}."
            )
    return [call for call in calls if any(_matches(call.key[0], each) for each in patterns)]


def _matches(name: str, pattern: str) -> bool:
    parts, wanted = name.split("."), pattern.split(".")
    return len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))


def _found_runs(root: Call, images: int) -> list[list[Call]]:
    """Cut the network into runs of calls, and leave out the stem and the classifier."""
    runs: list[list[Call]] = []
    is_open = False
    for call in _units(root, _wrapper_kinds(root, images)):
        if call.inputs is None or call.output is None:
            is_open = False
        elif call.layers or _is_custom(call):
            runs.append([call])
            is_open = not call.children  # a bare layer goes with its norm and its activation
        elif is_open and runs[-1][-1].output.shape == call.output.shape:  # type: ignore[union-attr]
            runs[-1].append(call)
        else:
            is_open = False
    weighted = {type(run[0].module) for run in runs if run[0].layers}
    repeats = Counter(type(run[0].module) for run in runs)
    runs = [
        run
        for run in runs
        if run[0].layers
        or (
            run[0].children
            and (type(run[0].module) in weighted or repeats[type(run[0].module)] > 1)
        )
    ]
    if len(runs) > 1 and runs[-1][-1].output.ndim <= 2:  # type: ignore[union-attr]
        runs.pop()
    if len(runs) > 1 and not _is_repeated_block(runs[0][0], repeats):
        runs.pop(0)
    return runs or [[root]]


def _is_custom(call: Call) -> bool:
    return bool(call.children) and not isinstance(call.module, (nn.Sequential, *NORMS))


def _is_repeated_block(call: Call, repeats: Counter[type]) -> bool:
    return _is_custom(call) and not call.is_chain and repeats[type(call.module)] > 1


def _is_gate(call: Call, images: int) -> bool:
    """Whether its layers see its input only after pooling, as in squeeze-and-excitation."""
    if call.inputs is None or positions(call.inputs, images, call.takes_channels_last) == 1:
        return False
    return bool(call.layers) and all(
        layer.output.numel() == images * len(layer.weight) for layer in call.layers
    )


def _wrapper_kinds(root: Call, images: int) -> set[type]:
    """The classes that only hold blocks, as a stage, an encoder or a backbone does."""
    calls = [call for call in root.descendants() if _is_custom(call)]
    counts = Counter(type(call.module) for call in calls)
    branching = {type(call.module) for call in calls if not call.is_chain}
    gates = {type(call.module) for call in calls if _is_gate(call, images)}
    wrappers = set()
    for call in calls:
        kind = type(call.module)
        inner = Counter(type(each.module) for each in call.descendants() if _is_custom(each))
        holds_repeats = max(inner.values(), default=0) > 1
        is_backbone = counts[kind] == 1 and 2 * len(call.layers) > len(root.layers)
        is_stage = kind not in branching and bool((branching - gates) & set(inner))
        if is_stage or (is_backbone and (holds_repeats or kind not in branching)):
            wrappers.add(kind)
    return wrappers


def _units(parent: Call, wrappers: set[type]) -> Iterator[Call]:
    for call in parent.children:
        is_list = isinstance(call.module, nn.Sequential) and (
            any(child.children for child in call.children) or len(call.layers) > 1
        )
        # A subclass of Sequential that adds its own input is a block, not a list.
        if type(call.module) in wrappers or (is_list and call.is_chain):
            yield from _units(call, wrappers)
        else:
            yield call


def _found_features(root: Call, last_block: Call, images: int) -> Tap:
    """The input of the first layer past the blocks that sees no positions; else their output."""
    calls = list(root.descendants())
    inside = set(last_block.descendants())
    for call in calls[calls.index(last_block) + 1 :] if last_block is not root else []:
        if not call.layers or call.children or call in inside or call.inputs is None:
            continue
        if positions(call.inputs, images, call.takes_channels_last) == 1:
            return _input_of(call)
    return _output_of(last_block)
