"""The learning curve, with the target and the size that reaches it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from entanglement.common import printable

if TYPE_CHECKING:
    from entanglement.samples.learning import CurvePoint
    from entanglement.samples.needed import SampleComplexity

CURVE, TARGET, ANSWER = "#1f6fb2", "#555555", "#c8501e"
SHORT_AXIS = 300  # as a ratio of its ends; powers of ten alone would leave it almost bare


def draw_curve(axes: Axes, points: "Sequence[CurvePoint]") -> None:
    """Draw the measured accuracies alone: the mean as a line, and each repeat as a dot."""
    sizes = [point.size for point in points]
    axes.plot(sizes, [point.accuracies for point in points], ".", color=CURVE, alpha=0.3)
    axes.plot(
        sizes, [point.accuracy for point in points], "o-", color=CURVE, ms=4, label="measured"
    )
    axes.set(xscale="log", xlabel="Training samples", ylabel="Test accuracy")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    _place_size_ticks(axes)


def _place_size_ticks(axes: Axes) -> None:
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < SHORT_AXIS * low else (1,)))


def draw_learning_curve(axes: Axes, result: "SampleComplexity") -> None:
    """Draw the curve, its extrapolation if it has one, the target and the answer."""
    draw_curve(axes, result.curve)
    needed, (low, high) = result.samples_needed, result.interval
    axes.set_ylabel(f"Test {printable(result.settings['metric'])}", parse_math=False)
    shown = [point for point in result.forecast if high is None or point.size < 4 * high]
    if shown := shown or list(result.expected):
        sizes = [point.size for point in shown]
        lower, upper = zip(*(point.interval for point in shown), strict=True)
        axes.plot(
            sizes, [point.accuracy for point in shown], "--", color=CURVE, label="extrapolated"
        )
        axes.fill_between(sizes, lower, upper, color=CURVE, alpha=0.15, linewidth=0)
    verdict = "" if needed or result.cut_short else " (looks out of reach)"
    axes.axhline(
        result.target, color=TARGET, linestyle=":", label=f"target {result.target:g}{verdict}"
    )
    if needed and low:
        label = f"{needed:,} samples, with {result.settings['confidence']:.0%} interval"
        axes.plot([low, high or axes.get_xlim()[1]], [result.target] * 2, color=ANSWER, linewidth=2)
        axes.plot(needed, result.target, "D", color=ANSWER, label=label)
    axes.legend(loc="lower right", frameon=False)
    _place_size_ticks(axes)


def learning_curve_figure(result: "SampleComplexity", named: bool = True) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    draw_learning_curve(axes, result)
    source = f" of {printable(result.settings['data'])}" if named else ""
    axes.set_title(f"Learning curve{source}", parse_math=False)
    return figure
