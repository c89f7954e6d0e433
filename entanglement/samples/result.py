"""What ``sample_complexity`` returns, the curve behind it, and both as text and as plots."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from entanglement.common import format_table, number, paragraph, printable
from entanglement.data import SplitRecord

TARGET_COLOUR, ANSWER_COLOUR = "#555555", "#c8501e"


@dataclass(frozen=True)
class CurvePoint:
    """The test score on ``size`` samples: the mean, and each repeat's. ``steps`` is a network's."""

    size: int
    steps: int | None
    accuracy: float
    accuracies: tuple[float, ...]


@dataclass(frozen=True)
class LearningCurve:
    """The points, smallest size first, and what they were measured on.

    Attributes:
        n_tested: How many independent right-or-wrong answers the test samples are worth.
        baseline: What always naming the largest class, or the mean, would score.
        split, baselines, leaks, without_leaks, cut_short: As in `SampleComplexity`.
    """

    points: tuple[CurvePoint, ...]
    classes: tuple[str, ...]
    n_samples: int
    n_tested: float
    baseline: float
    settings: dict[str, Any]
    warnings: tuple[str, ...]
    split: SplitRecord | None = None
    baselines: dict[str, float] = field(default_factory=dict)
    leaks: tuple[str, ...] = ()
    without_leaks: float | None = None
    cut_short: str | None = None

    def draw(self, axes: Any) -> None:
        from entanglement.plots import draw_curve

        draw_curve(axes, {point.size: point.accuracies for point in self.points})


@dataclass(frozen=True)
class Forecast:
    """The accuracy that the curve's trend gives at ``size``, with its interval."""

    size: int
    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class SampleComplexity:
    """The training size at which a model's test score reaches ``target``.

    The fields named ``accuracy`` hold whichever metric was asked for.

    Attributes:
        samples_needed: Training samples in all; ``None`` if the target looks out of reach.
        interval: Its 90% interval. An end is ``None`` where the data sets no bound.
        extrapolated: Whether the measured curve ends short of the target.
        curve: The measured points, smallest size first.
        forecast: The curve carried on beyond them; empty unless ``extrapolated``.
        expected: The score to expect from training on 2, 5 and 10 times ``n_samples``.
        chance: That of reaching the target with the last of those sizes.
        split: How the test samples were chosen, and why.
        baselines: For numbers, what simple models score at the largest size.
        leaks: The columns that give the label away and were trained on.
        without_leaks: The score at the largest size without them.
        cut_short: Why the run was too short to call a target out of reach, if it was.
    """

    target: float
    samples_needed: int | None
    interval: tuple[int | None, int | None]
    extrapolated: bool
    n_samples: int
    classes: tuple[str, ...]
    curve: tuple[CurvePoint, ...]
    forecast: tuple[Forecast, ...]
    settings: dict[str, Any]
    warnings: tuple[str, ...]
    expected: tuple[Forecast, ...] = ()
    chance: float | None = None
    split: SplitRecord | None = None
    baselines: dict[str, float] = field(default_factory=dict)
    leaks: tuple[str, ...] = ()
    without_leaks: float | None = None
    cut_short: str | None = None

    def draw(self, axes: Any) -> None:
        """Draw the curve, its extrapolation if it has one, the target and the answer."""
        from entanglement.plots import CURVE_COLOUR, draw_curve, place_size_ticks

        draw_curve(axes, {point.size: point.accuracies for point in self.curve})
        target, needed, (low, high) = self.target, self.samples_needed, self.interval
        axes.set_ylabel(f"Test {printable(self.settings['metric'])}", parse_math=False)
        near = [point for point in self.forecast if high is None or point.size < 4 * high]
        sizes, middles, intervals = zip(*map(astuple, near or self.expected), strict=True)
        axes.plot(sizes, middles, "--", color=CURVE_COLOUR, label="extrapolated")
        axes.fill_between(sizes, *np.transpose(intervals), color=CURVE_COLOUR, alpha=0.15, lw=0)
        verdict = "" if needed or self.cut_short else " (looks out of reach)"
        axes.axhline(target, color=TARGET_COLOUR, ls=":", label=f"target {target:g}{verdict}")
        if needed and low:
            label = f"{needed:,} samples, with {self.settings['confidence']:.0%} interval"
            axes.plot([low, high or axes.get_xlim()[1]], [target] * 2, color=ANSWER_COLOUR, lw=2)
            axes.plot(needed, target, "D", color=ANSWER_COLOUR, label=label)
        axes.legend(loc="lower right", frameon=False)
        place_size_ticks(axes)

    def to_rows(self) -> list[dict[str, float]]:
        return [
            {"size": at.size, "accuracy": at.accuracy}
            | {"lowest": min(at.accuracies), "highest": max(at.accuracies)}
            for at in self.curve
        ]

    def to_text(self) -> str:
        metric, confidence = self.settings["metric"], f"{self.settings['confidence']:.0%} interval"
        measured = [
            [f"{size:,}", *map(number, scores)]
            for size, *scores in map(dict.values, self.to_rows())
        ]
        expected = [
            [
                f"{forecast.size // self.n_samples} times the data",
                f"{forecast.size:,}",
                number(forecast.accuracy),
                "-".join(map(number, forecast.interval)),
            ]
            for forecast in self.expected
        ]
        parts = [
            format_table(
                ["training size", f"test {metric}", "lowest", "highest"], measured, text=0
            ),
            format_table(["extrapolated to", "training size", metric, confidence], expected),
            paragraph(self._verdict(f"A test {metric} of {self.target:g}", confidence)),
            paragraph(" ".join(self._notes())),
        ]
        return "\n\n".join(parts)

    def _verdict(self, goal: str, confidence: str) -> str:
        needed, (low, high), last = self.samples_needed, self.interval, self.curve[-1]
        chance = (
            f"The chance that {self.expected[-1].size:,} samples are enough is {self.chance:.0%}."
        )
        if needed is None and self.cut_short:
            return f"{goal} was not reached, but the run was too short to tell: {self.cut_short}."
        if needed is None:
            return (
                f"{goal} looks out of reach: the curve ends at {last.accuracy:.3f}, and its "
                f"likeliest trend does not get there. {chance}"
            )
        span = f"{low:,} to {high:,}" if high else f"{low:,} or more"
        answer = f"about {needed:,} samples ({confidence}: {span})"
        if not self.extrapolated:
            return f"{goal} takes {answer}."
        return (
            f"{goal} would take {answer}. That is an extrapolation, since the measured curve ends "
            f"at {last.size:,}. {chance}"
        )

    def _notes(self) -> Iterator[str]:
        settings = self.settings
        model = settings["model"] or settings.get("baseline")
        if self.classes:
            yield f"Sizes count all {len(self.classes)} classes."
        yield (
            f"The scores are those of {model or 'a small ' + settings['network'].upper()}, on "
            f"{settings['test_size']:,} held-out samples, over {settings['repeats']} splits. "
            "Another model may need fewer samples."
        )
        if self.split and self.split.kind != "random":
            yield self.split.reason
        if self.baselines:
            scores = ", ".join(f"{name} {number(score)}" for name, score in self.baselines.items())
            yield f"At the largest size, the baselines score: {scores}."
        if self.leaks:
            yield (
                f"Without {', '.join(map(repr, self.leaks))}, which may give the label away, the "
                f"score there is {number(self.without_leaks)}."
            )
