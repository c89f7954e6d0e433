"""A network as stages: all the linear steps between two nonlinearities are one.

A stage has weights and units. Both are sums over its layers, arranged so that they depend on the
functions that the stage can compute, and not on how it is cut into layers. Each function here takes
the live nodes of a graph, in the order that they were computed.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from nasprobe.networks.graph import Node, Read, Step, hidden_nodes

WIDENING = 32  # a part counts up to this many times the width of the narrowest way in or out
BLUR_KEPT = 0.75  # a ReLU's output is about three quarters linear, and the rest is new detail


class StageUnits(NamedTuple):
    """Outputs of one use of a layer, and the first nonlinear step that they reach."""

    number: float
    use: Node
    bend: Node
    changed: float
    """The share of them that moved when one value of the input did."""


def stage_units(nodes: Sequence[Node]) -> Iterator[StageUnits]:
    """Each output is a unit at most once, and outputs that are added together are one."""
    unbent: dict[Node, float] = {}
    held: dict[Node, dict[Node, float]] = {}  # the share of each layer's outputs in a node
    widths: dict[Node, float] = {}
    for node in nodes:
        for read, changed in zip(node.bent, node.changed, strict=True):
            outputs = {}
            for use, share in held[read.node].items():
                if taken := min(share * read.share, unbent[use]):
                    unbent[use] -= taken
                    outputs[use] = taken * use.size
            if total := sum(outputs.values()):
                merged = min(widths[read.node] * read.share / total, 1)
                yield from (
                    StageUnits(merged * n, use, node, changed) for use, n in outputs.items()
                )
        if node.step is Step.LAYER:
            unbent[node], held[node], widths[node] = 1.0, {node: 1.0}, node.size
            continue
        shares, parts = held.setdefault(node, {}), []
        for read in _linear_reads(node):
            for use, share in held[read.node].items():
                if unbent[use]:
                    shares[use] = min(shares.get(use, 0) + share * read.share, 1)
            parts.append(widths[read.node] * read.share)
        widths[node] = sum(parts) if node.step is Step.OTHER else max([0, *parts])
        if node.step is Step.OTHER and widths[node] > node.size:  # a mean holds few of them
            held[node] = {use: share * node.size / widths[node] for use, share in shares.items()}
            widths[node] = node.size


def stage_weights(nodes: Sequence[Node], products: Mapping[Node, float]) -> float:
    """The sum of the layers' ``products``, where those in series count as the largest of them.

    A layer that is wider than what comes before or after it in its stage counts as if it were not.
    """
    filled, needed = _filled_shares(nodes), _needed_shares(nodes)
    worth = {use: products[use] * filled[use] * needed[use] for use in _uses(nodes)}
    worth |= dict.fromkeys(_repeats(nodes, worth), 0.0)
    total, unmatched = 0.0, dict(worth)
    series: dict[Node, list[Node]] = {}  # the earlier layers of its stage that a node depends on
    for node in nodes:
        chains = [series[read.node] for read in _linear_reads(node)]
        if len(chains) == 1 and node not in worth:
            series[node] = chains[0]
            continue
        earlier = dict.fromkeys(use for chain in chains for use in chain if unmatched[use])
        excess = worth.get(node, 0.0)
        for use in reversed(earlier):
            matched = min(unmatched[use], excess)
            unmatched[use] -= matched
            excess -= matched
        total += excess
        series[node] = [*earlier, node] if node in worth else list(earlier)
    return total


def carried_shares(nodes: Sequence[Node]) -> dict[Node, tuple[float, float]]:
    """For each use of a layer, the shares of its input and its output that no neck makes idle.

    The network's own input and output are no necks. Forwards, whole maps are compared, since
    striding trades positions for channels. Backwards, channels are.
    """
    outflow: dict[Node, float] = defaultdict(float)  # the channels that may lead to a node
    hidden = hidden_nodes(nodes)
    for node in reversed(nodes):
        leaving = outflow.setdefault(node, math.inf)
        if node.layer and node in hidden:
            leaving = min(leaving, WIDENING * node.layer.channels)
        for read in node.reads:
            outflow[read.node] += leaving
    inflow: dict[Node, float] = {}  # the values that may follow from it
    busy: dict[Node, float] = {}
    shares = {}
    for node in nodes:
        arriving = sum(inflow[read.node] * read.ratio for read in node.reads) or math.inf
        inflow[node] = arriving * node.size / _taken(node) if _resizes(node) else arriving
        busy[node] = max((busy[read.node] for read in node.reads), default=1.0)
        if node.layer:
            inflow[node] = min(arriving, WIDENING * node.size)
            own = min(arriving / node.size, outflow[node] / max(node.layer.channels, 1), 1)
            shares[node], busy[node] = (busy[node], own), own
    return shares


class _Span(NamedTuple):
    """Two sets of tensors that each carry all that passes between a node and its stage's end."""

    ends: dict[Hashable, float]
    necks: dict[Hashable, float]

    @classmethod
    def own(cls, key: Hashable, rank: float) -> "_Span":
        return cls({key: rank}, {key: rank})

    @classmethod
    def joined(cls, spans: Sequence["_Span"]) -> "_Span":
        if len(spans) == 1:
            return spans[0]
        joined = cls({}, {})
        for span in spans:
            joined.ends.update(span.ends)
            joined.necks.update(span.necks)
        return joined

    @property
    def rank(self) -> float:
        """How many independent values that is."""
        return min(sum(self.ends.values()), sum(self.necks.values()))

    def within(self, key: Hashable, size: float) -> "_Span":
        return self if sum(self.necks.values()) <= size else _Span(self.ends, {key: size})


def _filled_shares(nodes: Sequence[Node]) -> dict[Node, float]:
    """The share of each layer's input that the start of its stage can move independently."""
    spans: dict[Node, _Span] = {}
    for node in nodes:
        if node.bent or not node.reads:
            spans[node] = _Span.own(node.identity or node, node.size)
            continue
        span = _Span.joined(
            [
                spans[read.node]
                if read.is_whole
                else _Span.own(read.identity, spans[read.node].rank * read.ratio)
                for read in node.reads
            ]
        )
        if _resizes(node):
            span = _Span.own(node, span.rank * node.size / _taken(node))
        spans[node] = span.within(node, node.size)
    return {use: spans[use.reads[0].node].rank / use.reads[0].node.size for use in _uses(nodes)}


def _needed_shares(nodes: Sequence[Node]) -> dict[Node, float]:
    """The share of each node's values that the nonlinearities after its stage can tell apart."""
    wanted: dict[Node, list[_Span]] = defaultdict(list)
    shares = {}
    for node in reversed(nodes):
        span = _Span.joined(wanted.pop(node, [])).within(node, node.size)
        shares[node] = span.rank / node.size
        for place, read in enumerate(node.reads):
            if read in node.bent:
                part = _Span.own(read.identity, read.size)
            elif node.step in (Step.OTHER, Step.MAXIMUM) and (_resizes(node) or node.reads[1:]):
                part = _Span.own((node, place), shares[node] * read.size)
            elif read.ratio > 1:  # each value is in several windows
                part = _Span.own(read.identity, span.rank * read.ratio)
            else:
                part = span.within(read.identity, read.size)
            wanted[read.node].append(part)
    return shares


def _uses(nodes: Sequence[Node]) -> list[Node]:
    """Of weights that multiply, which an embedding's do not."""
    return [node for node in nodes if node.step is Step.LAYER and node.reads]


def _repeats(nodes: Sequence[Node], worth: Mapping[Node, float]) -> Iterator[Node]:
    """Layers whose only use is to be added to larger ones that start from the same input."""
    readers = Counter(read.node for node in nodes for read in node.reads)
    terms: dict[Node, dict[Read, list[Node]]] = {}  # the chains of layers in a sum, by their input
    for node in nodes:
        is_sum = node.step in (Step.SUM, Step.SAME, Step.ELEMENTWISE) and not node.bent
        if not (is_sum or node in worth):
            continue
        own = (read.node for read in node.reads if readers[read.node] == 1 and read.share == 1)
        chains = [chain for earlier in own for chain in terms.pop(earlier, {}).items()]
        if node in worth:
            start, chain = chains[0] if len(chains) == 1 else (_source(node.reads[0]), [])
            if node.reads[0].node.size < min(start.size, node.size):  # low ranks add up
                start, chain = _source(node.reads[0]), []
            chains = [(start, [*chain, node])]
        kept: dict[Hashable, tuple[Read, list[Node]]] = {}
        for start, chain in sorted(chains, key=lambda term: -max(map(worth.__getitem__, term[1]))):
            if kept.setdefault(start.identity, (start, chain))[1] is not chain:
                yield from chain
        terms[node] = dict(kept.values())


def _source(read: Read) -> Read:
    """What a layer reads, before the norms and scales that its weights could undo."""
    node = read.node
    is_affine = (
        node.step in (Step.SAME, Step.ELEMENTWISE) and not node.bent and len(node.reads) == 1
    )
    if is_affine and read.view and read.view[1] == node.shape and node.reads[0].size == node.size:
        return _source(node.reads[0])
    return read


def _linear_reads(node: Node) -> Iterable[Read]:
    return [read for read in node.reads if read not in node.bent] if node.bent else node.reads


def _taken(node: Node) -> int:
    return sum(read.size for read in node.reads)


def _resizes(node: Node) -> bool:
    """Pooling, padding and unfolding change the positions, and leave the channels as they are."""
    is_fixed = node.step in (Step.OTHER, Step.MAXIMUM) and node.operation != "cat"
    return is_fixed and 0 < _taken(node) != node.size


class Route(NamedTuple):
    """Over all the routes from the input to a node. Sums take extremes, which no order changes."""

    stages: int = 0
    """The fewest stages with weights that a route has completed."""
    stages_if_bent: int = 0
    """The same, if a nonlinearity comes next."""
    least_blur: float = 0.0
    most_blur: float = 0.0
    is_open: bool = False
    """Whether a route has passed a layer since its last nonlinearity."""

    @property
    def blur(self) -> float:
        return (self.least_blur + self.most_blur) / 2


def routes_to(nodes: Sequence[Node]) -> dict[Node, Route]:
    routes: dict[Node, Route] = {}
    for node in nodes:
        arriving = [
            _bent(routes[read.node]) if read in node.bent else routes[read.node]
            for read in node.reads
        ]
        route = _joined(node, arriving) if arriving[1:] else next(iter(arriving), Route())
        if node.step is Step.LAYER:
            route = route._replace(stages_if_bent=route.stages + 1, is_open=True)
        elif node.blurs:
            route = route._replace(least_blur=route.least_blur + 1, most_blur=route.most_blur + 1)
        routes[node] = route
    return routes


def _bent(route: Route) -> Route:
    kept, stages = BLUR_KEPT if route.is_open else 1, route.stages_if_bent
    return Route(stages, stages, kept * route.least_blur, kept * route.most_blur)


def _joined(node: Node, routes: list[Route]) -> Route:
    stages, if_bent, least, most, is_open = zip(*routes, strict=True)
    blurs = min(least), max(most)
    if node.step is Step.OTHER:  # side by side, each part keeps its own blur
        sizes = [read.size for read in node.reads]
        blurs = fmean(least, sizes), fmean(most, sizes)
    return Route(min(stages), min(if_bent), *blurs, any(is_open))
