"""Intrinsic dimension by estimator."""

from collections.abc import Mapping

from matplotlib.axes import Axes


def draw_dimensions(axes: Axes, estimates: Mapping[str, float | None]) -> None:
    bars = axes.barh(list(estimates), [value or 0 for value in estimates.values()], height=0.6)
    axes.bar_label(bars, [f"{x:.1f}" if x else "unusable" for x in estimates.values()], padding=3)
    axes.invert_yaxis()
    axes.set(title="Intrinsic dimension", xlim=0)
    axes.spines[["top", "right"]].set_visible(False)
