"""The object that a search loop calls."""

from __future__ import annotations

import contextlib
import math
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from torch import nn

from entanglement.common import (
    Compute,
    InputError,
    check_choice,
    check_integer,
    plain,
)
from entanglement.data import GivenData, is_series
from entanglement.measures import REFERENCE_ALPHA
from nasprobe.costs import Limit, Limits, Rule
from nasprobe.inputs.samples import MAX_SAMPLES, MIN_SAMPLES, labelled_samples, probing_samples
from nasprobe.inputs.tasks import DATA, Task, check_shape, get_task, named_task, resized
from nasprobe.inputs.whole_data import WholeData
from nasprobe.measures.features import check_alpha
from nasprobe.methods.calibration import (
    Calibration,
    checked_accuracies,
    fit_calibration,
    load_calibration,
)
from nasprobe.methods.method import Method, get_method
from nasprobe.methods.paper import PAPER_INITS, PAPER_SAMPLES
from nasprobe.networks.initialisation import KAIMING_GAIN
from nasprobe.result import NetworkWarning, undefined_score
from nasprobe.running.runner import Runner
from nasprobe.running.sweep import Job, is_rebuilt, network_key
from nasprobe.searching.meter import Meter
from nasprobe.searching.ranking import checked_plot, rank_space
from nasprobe.settings import Protocol
from nasprobe.spaces.layer_plan import PlannedSpace
from nasprobe.spaces.space import Space, get_space, module_probe

if TYPE_CHECKING:
    import pandas as pd

NETWORKS_CHECKED = 8  # of a calibration, to know its space again
BATCH_NORM = ("batch", "running")
COMPARED = (
    *("space", "task_shape", "input_shape", "classes", "seed"),
    *("gain", "batch_norm", "blocks", "features"),
)


class Scorer(Runner):
    """Scores architectures without training them. Higher is better.

    An architecture is anything that the space can parse, or any ``torch.nn.Module``.

    Args:
        space: The name of a built-in space, or a `Space`.
        dataset: What probes the network, and sets its input's shape and its classes: a name, a
            path, ``(X, y)``, a torch ``Dataset`` or ``DataLoader``. ``None`` is photo crops.
        data_dir: The folder of named data sets.
        method: ``"geometry"``, ``"screen"``, a baseline, a measure of the paper, or a `Method`.
        seed: Fixes the choice of images and the weights.
        task: The classes and resolution to build for. By default a benchmark's, else the data's.
        split: Of a named data set.
        preset: ``"paper"`` for the protocol of Zhou et al. (2022).
        inits: The number of Kaiming initialisations.
        samples: The number of samples whose features are measured.
        gain: Of the Kaiming initialisations.
        batch_norm: Whether to normalise by ``"batch"`` or by untrained ``"running"`` statistics.
        reference_alpha: See `fisher_s`.
        blocks: A module's repeated cells, by name, to be scored as NAS-Bench-201's are.
        features: The name of the submodule whose output is a module's features.
        input_shape: The shape of one sample, in place of the data's.
        device: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        jobs: Processes for many architectures at once. By default, one a core.
        store: A SQLite file that keeps results as they finish, and is asked first.
        scheduler: The address of a Dask scheduler, whose workers then do the scoring.
        example: In place of ``dataset``, one batch as the model takes it.
        image_size: The side of the square that images are resized to.
        calibration: What `calibrate` learnt, or the file that it was saved to.
        label: A table's label column.
        drop: Its columns to leave out.
        embed: A model that embeds images or text, as in `entanglement.data.load_dataset`.

    Examples:
        >>> scorer = Scorer(method="screen")
        >>> scorer(["nor_conv_3x3"] * 6) > scorer(["skip_connect"] * 6)
        True
    """

    def __init__(
        self,
        space: str | Space = "nb201",
        dataset: Any = None,
        data_dir: str | os.PathLike | None = None,
        method: str | Method = "geometry",
        seed: int = 0,
        *,
        task: str | Task | None = None,
        split: str = "train",
        preset: str | None = None,
        inits: int | None = None,
        samples: int | None = None,
        gain: float = KAIMING_GAIN,
        batch_norm: str = "batch",
        reference_alpha: float = REFERENCE_ALPHA,
        blocks: str | Sequence[str] | None = None,
        features: str | None = None,
        input_shape: Sequence[int] | None = None,
        device: str = "cpu",
        jobs: int | None = None,
        store: str | os.PathLike | None = None,
        scheduler: str | None = None,
        example: Any = None,
        image_size: int | None = None,
        calibration: str | os.PathLike | Calibration | None = None,
        label: str | int | os.PathLike | None = None,
        drop: str | Iterable[str] = (),
        embed: str | os.PathLike | None = None,
    ) -> None:
        space, method = get_space(space), get_method(method)
        is_paper = preset is not None and check_choice("preset", preset, ["paper"]) == "paper"
        if inits is None:
            inits = PAPER_INITS if is_paper else method.inits
        if samples is None:
            samples = PAPER_SAMPLES if is_paper else method.samples
        samples = check_integer("samples", samples, MIN_SAMPLES)
        if samples > MAX_SAMPLES:
            raise InputError(f"samples must be at most {MAX_SAMPLES:,}, not {samples:,}.")
        if not isinstance(gain, Real) or not 0 < float(gain) < math.inf:
            raise InputError(f"gain must be a positive number, not {gain!r}.")
        reference_alpha = check_alpha(reference_alpha)
        inits = check_integer("inits", inits, 1)
        shape = None if input_shape is None else check_shape("input_shape", input_shape)
        side = None if image_size is None else check_integer("image_size", image_size, 1)
        if not isinstance(store, str | os.PathLike | None):
            raise InputError(f"store must be the path of a file, not {store!r}.")
        _names("features", features and [features])
        is_running = check_choice("batch_norm", batch_norm, BATCH_NORM) == "running"
        # A cluster's GPUs are its workers' own: this machine need not have one.
        compute = Compute.checked(seed, jobs, "cpu" if scheduler else device)
        given = replace(GivenData.of(dataset, locals()), image_size=side)
        data = probing_samples(given, example, samples, shape, compute)
        built_for = _task_for(space, task, None if embed else dataset, data.tasks, side)
        if isinstance(space, PlannedSpace):  # its networks expect standardised inputs
            data = data.with_standard_channels(built_for)
        block_names = _names("blocks", blocks)
        reads_targets = method.reads_targets and not block_names
        protocol = Protocol(
            task=built_for,
            data=data,
            seed=compute.seed,
            inits=inits,
            samples=samples,
            is_paper=is_paper,
            gain=float(gain),
            running_statistics=is_running,
            reference_alpha=reference_alpha,
            device=str(device if scheduler else compute.device),
            jobs=compute.jobs,
            blocks=block_names,
            features=features,
            input_shape=shape,
            image_size=side,
            labelled=labelled_samples(given, data, compute) if reads_targets else None,
        )
        if is_paper and not method.paper_measures(protocol):
            raise InputError(
                f"The paper's protocol does not apply to {method.name}. "
                "Use it with geometry or with one of the paper's measures."
            )
        fitted = None if calibration is None else load_calibration(calibration, method)
        whole = WholeData(given if example is None else replace(given, source=example), store)
        super().__init__(Job(space, method, protocol, fitted), whole, store, scheduler)
        if refitted := self._refitted():
            super().__init__(Job(space, method, protocol, refitted), whole, store, scheduler)
        self.calibration_warnings = _calibration_warnings(self)
        for text in self.calibration_warnings:
            warnings.warn(text, NetworkWarning, stacklevel=2)

    def __repr__(self) -> str:
        return (
            f"Scorer(space={self.space.name!r}, dataset={self.protocol.data.name!r}, "
            f"method={self.method.name!r}, seed={self.protocol.seed})"
        )

    def rank(
        self,
        top: int | None = 10,
        *,
        max_params: Limit = None,
        max_flops: Limit = None,
        shortlist: int | None = None,
        max_latency: Limit = None,
        where: Rule | None = None,
        front: str | bool | None = None,
        plot: str | os.PathLike | None = None,
        **other_limits: Limit,
    ) -> pd.DataFrame:
        """The best of the whole space, best first, with the fields of `Result` as columns.

        With the ``geometry`` method, everything is screened and only the best ``shortlist``
        networks (at least ``top``) get the full score. ``top=None`` gives all that have it.
        The other arguments are those of `search`. A front is given whole, whatever ``top`` is.
        """
        given = {"max_params": max_params, "max_flops": max_flops, "max_latency": max_latency}
        meter = Meter(self, Limits.parse(where, **given, **other_limits), front)
        path = checked_plot(plot, front)
        ranking = rank_space(meter, top, shortlist)
        ranking.draw(path)
        return ranking.frame(None if front else top)

    def layers(
        self, arch: Any, *, plot: str | os.PathLike | None = None, keep_weights: bool = False
    ) -> pd.DataFrame:
        """A row for each weight layer: its size, and the geometry of the features that reach it.

        ``plot`` names a .png, .svg or .pdf file to draw them in. With ``keep_weights``, the model
        is read with its own weights, and each row also has a ``scale``, a ``dead`` share, a
        ``gradient`` and a ``diagnosis``. A warning names the first layer that goes wrong.
        """
        from nasprobe.networks.layer_table import layer_table  # late, since it needs pandas

        if not isinstance(arch, nn.Module):
            self.space.check_task(self.protocol.task)
            arch = self.space.parse(arch)
        return layer_table(module_probe(self.space, arch, self.protocol, keep_weights), plot)

    def calibrate(self, archs: Iterable[Any], accuracies: Iterable[float]) -> Scorer:
        """A new scorer that has learnt from five or more trained networks.

        ``accuracies`` may be of any metric where higher is better. The new scorer's `calibration`
        says how well it ranks, and can be saved.
        """
        fitted = self._fitted(archs, accuracies)
        calibrated = self._with(calibration=fitted)
        calibrated.calibration_warnings = fitted.warnings
        for text in fitted.warnings:
            warnings.warn(text, NetworkWarning, stacklevel=2)
        return calibrated

    def _fitted(self, archs: Iterable[Any], accuracies: Iterable[float]) -> Calibration:
        if self.method.needs_pool:
            raise InputError(f"{self.method.name} scores only a pool, so it can't be calibrated.")
        values = checked_accuracies(accuracies)
        uncalibrated = self._with(calibration=None) if self.calibration else self
        results = uncalibrated.measure_many(archs)
        if len(results) != len(values):
            raise InputError(f"There are {len(results)} networks but {len(values)} accuracies.")
        undefined = undefined_score(self.method.disconnected_score)
        rows = [row for row, result in enumerate(results) if result.score > undefined]
        named = [result.arch for result in results if "input_shape" not in result.details]
        keys = [network_key(self.space, arch, self.protocol) for arch in named[:NETWORKS_CHECKED]]
        settings = uncalibrated.settings | {
            "networks": keys,
            "is_named": len(named) == len(results),
        }
        fitted = fit_calibration(
            [results[row] for row in rows], checked_accuracies(values[rows]), settings
        )
        names = tuple(result.arch for result in results)
        return replace(fitted, archs=names, accuracies=tuple(values.tolist()))

    def _refitted(self) -> Calibration | None:
        """If it is outdated. Only the space's strings are built: a file never names code to run."""
        old = self.calibration
        if not (old and old.archs and old.is_outdated(self.method)):
            return None
        if old.settings.get("networks") and old.settings.get("space") == self.space.name:
            with contextlib.suppress(InputError):  # then scoring says how to remake it
                new = self._fitted(old.archs, old.accuracies)
                new.settings["networks"] = old.settings["networks"]  # which the results are of
                return new
        return None


def _calibration_warnings(scorer: Scorer) -> list[str]:
    """Where the calibration was made under other settings, or can't be trusted."""
    if (fitted := scorer.calibration) is None:
        return []
    now = plain(scorer.settings)
    changes = [
        f"{name} {fitted.settings[name]} and not {now[name]}"
        for name in COMPARED
        if fitted.settings.get(name, now[name]) != now[name]
    ]
    digests = {"images_digest", "targets_digest"} & fitted.settings.keys() & now.keys()
    if not changes and any(fitted.settings[name] != now[name] for name in digests):
        changes = ["other data"]
    keys = fitted.settings.get("networks", ())
    if not changes and not all(is_rebuilt(scorer.space, key, scorer.protocol) for key in keys):
        changes = [f"other networks than the space {now['space']} now builds"]
    advice = "It may rank worse here: use the options that it was made with."
    moved = [f"The calibration was made with {', '.join(changes)}. {advice}"] * bool(changes)
    return moved + fitted.warnings


def _task_for(
    space: Space, task: str | Task | None, dataset: Any, own: Sequence[Task], side: int | None
) -> Task:
    """The given task, else a benchmark's, else the one of the data's ``own`` that suits."""
    task = task or named_task(dataset) or space.default_task or DATA
    chosen = _suited(space, own) if task == DATA else get_task(task)
    if side and chosen.form == "images":
        return resized(chosen, (chosen.channels, side, side))
    return chosen


def _suited(space: Space, own: Sequence[Task]) -> Task:
    """Series come before the grey images that the same array could hold, if `is_series`."""
    suited = [task for task in own if task.form in space.forms] or own
    series = [task for task in suited if task.form == "series" and is_series(task.input_shape)]
    if isinstance(space, PlannedSpace):  # the built-in networks take their channels first
        other = min(suited, key=lambda task: task.form == "series")
        return min(series, key=lambda task: task.channels, default=other)
    # A subclass that declares neither forms nor options may have been written for images alone.
    return series[0] if series and (space.options or space.forms != Space.forms) else suited[0]


def _names(option: str, names: Any) -> tuple[str, ...] | None:
    is_many = isinstance(names, Iterable) and not isinstance(names, str)
    given = tuple(names) if is_many else (names,) if names else ()
    if not all(isinstance(name, str) for name in given):
        raise InputError(f"{option} takes names from model.named_modules(), not {names!r}.")
    return tuple(map(str, given)) or None
