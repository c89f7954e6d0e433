"""What happens along the routes through a graph of stages: how deep they go, and how they blur."""

from collections.abc import Sequence
from typing import NamedTuple

from nasprobe.networks.graph import Node, Step

BLUR_KEPT = 0.75  # a ReLU's output is about three quarters linear, and the rest is new detail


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
        blurs = (_mean(least, sizes), _mean(most, sizes))
    return Route(min(stages), min(if_bent), *blurs, any(is_open))


def _mean(values: Sequence[float], weights: Sequence[int]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)
