"""The object that a search loop calls."""

from __future__ import annotations

import contextlib
import copy
import math
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from entanglement.common import (
    InputError,
    check_choice,
    check_integer,
    resolve_device,
    resolve_jobs,
)
from entanglement.measures import REFERENCE_ALPHA
from nasprobe.caveats import calibration_warnings
from nasprobe.costs import Limit, Limits, Rule
from nasprobe.inputs.samples import MAX_SAMPLES, MIN_SAMPLES, labelled_samples, probing_samples
from nasprobe.inputs.tasks import Task, check_shape
from nasprobe.measures.fisher import check_alpha
from nasprobe.methods import Method, get_method
from nasprobe.methods.calibration import (
    Calibration,
    checked_accuracies,
    fit_calibration,
    load_calibration,
)
from nasprobe.methods.paper import PAPER_INITS, PAPER_SAMPLES
from nasprobe.networks.weights import KAIMING_GAIN
from nasprobe.protocol import Protocol
from nasprobe.result import NetworkWarning, Result, undefined_score
from nasprobe.running.keys import is_rebuilt, network_key
from nasprobe.running.layers import layer_table
from nasprobe.running.runner import Runner
from nasprobe.running.streams import measured
from nasprobe.running.sweep import Job
from nasprobe.searching.meter import Meter
from nasprobe.searching.ranking import checked_plot, rank_space
from nasprobe.searching.whole_data import WholeData
from nasprobe.spaces import get_space
from nasprobe.spaces.building import task_for
from nasprobe.spaces.space import Space

if TYPE_CHECKING:
    import pandas as pd

NETWORKS_CHECKED = 8  # of a calibration, to know its space again
BATCH_NORM = ("batch", "running")


class Scorer:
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
        inits: The number of Kaiming draws.
        samples: The number of samples whose features are measured.
        gain: Of the Kaiming draws.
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
        label, drop, embed: A table's label column, its columns to leave out, and a model that
            embeds images or text, as in `entanglement.data.load_dataset`.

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
        found_space, found_method = get_space(space), get_method(method)
        kind = type(found_method)
        if kind.score is Method.score and kind.read_draws is Method.read_draws:
            raise InputError(f"The method {kind.__name__} must define score().")
        is_paper = preset is not None and check_choice("preset", preset, ["paper"]) == "paper"
        if inits is None:
            inits = PAPER_INITS if is_paper else found_method.inits
        if samples is None:
            samples = PAPER_SAMPLES if is_paper else found_method.samples
        samples = check_integer("samples", samples, MIN_SAMPLES)
        if samples > MAX_SAMPLES:
            raise InputError(f"samples must be at most {MAX_SAMPLES:,}, not {samples:,}.")
        if not isinstance(gain, Real) or not 0 < float(gain) < math.inf:
            raise InputError(f"gain must be a positive number, not {gain!r}.")
        reference_alpha = check_alpha(reference_alpha)
        seed = check_integer("seed", seed, 0)
        inits = check_integer("inits", inits, 1)
        shape = None if input_shape is None else check_shape("input_shape", input_shape)
        side = None if image_size is None else check_integer("image_size", image_size, 1)
        if not isinstance(store, str | os.PathLike | None):
            raise InputError(f"store must be the path of a file, not {store!r}.")
        _names("features", features and [features])
        is_running = check_choice("batch_norm", batch_norm, BATCH_NORM) == "running"
        # A cluster's cards are its workers' own: this machine need not have one.
        device = str(device if scheduler else resolve_device(device))
        reading = {
            "split": split,
            "data_dir": data_dir,
            "label": label,
            "drop": drop,
            "embed": embed,
            "device": "cpu" if scheduler else device,
        }
        data = probing_samples(dataset, example, samples, seed, side, shape, **reading)
        block_names = _names("blocks", blocks)
        reads_targets = found_method.reads_targets and not block_names
        protocol = Protocol(
            task=task_for(found_space, task, None if embed else dataset, data.tasks, side),
            data=data,
            seed=seed,
            inits=inits,
            samples=samples,
            is_paper=is_paper,
            gain=float(gain),
            running_statistics=is_running,
            reference_alpha=reference_alpha,
            device=device,
            jobs=resolve_jobs(jobs),
            blocks=block_names,
            features=features,
            input_shape=shape,
            image_size=side,
            labelled=labelled_samples(dataset, data, seed, **reading) if reads_targets else None,
        )
        if is_paper and not found_method.paper_measures(protocol):
            raise InputError(
                f"The paper's protocol does not apply to {found_method.name}. "
                "Use it with geometry or with one of the paper's measures."
            )
        fitted = None if calibration is None else load_calibration(calibration, found_method)
        job = Job(found_space, found_method, protocol, fitted)
        source = dataset if example is None else example
        self.whole_data: WholeData = WholeData(source, reading, store)
        self._start(job, store, scheduler)
        self._refit_if_outdated()
        for text in calibration_warnings(self):
            warnings.warn(text, NetworkWarning, stacklevel=2)

    def _start(self, job: Job, store: str | os.PathLike | None, scheduler: str | None) -> None:
        self._runner = Runner(job, store, scheduler)
        self.screening: Scorer | None = None
        """A scorer with the method's cheap part, if it has one."""
        if screen := job.method.screened_by:
            cheap = replace(
                job.protocol, inits=screen.inits, samples=screen.samples, is_paper=False
            )
            if type(job.space).fast_probe is not Space.fast_probe:  # cells have their own formula
                cheap = replace(cheap, labelled=None)
            self.screening = self._with(job._replace(method=screen, protocol=cheap))

    def _with(self, job: Job) -> Scorer:
        other = copy.copy(self)
        Scorer._start(other, job, self.store, self._runner.scheduler)
        return other

    @property
    def space(self) -> Space:
        return self._runner.job.space

    @property
    def method(self) -> Method:
        return self._runner.job.method

    @property
    def protocol(self) -> Protocol:
        """The arguments, with their defaults filled in. Networks are built for its ``task``."""
        return self._runner.job.protocol

    @property
    def calibration(self) -> Calibration | None:
        return self._runner.job.calibration

    @cached_property
    def _is_space_changed(self) -> bool:
        """Whether it builds other networks than it did for the calibration."""
        keys = self.calibration.settings.get("networks", ()) if self.calibration else ()
        return not all(is_rebuilt(self.space, key, self.protocol) for key in keys)

    @property
    def settings(self) -> dict[str, Any]:
        """Everything but the architecture that affects a result."""
        return self._runner.job.settings()

    @property
    def networks_run(self) -> int:
        """How many were neither cached nor stored, and so had to be run."""
        return self._runner.networks_run

    @property
    def store(self) -> os.PathLike | None:
        return self._runner.store.path if self._runner.store else None

    @property
    def store_warnings(self) -> list[str]:
        """The damaged rows that were met in the store, and computed again."""
        own = self._runner.store.warnings if self._runner.store else []
        return [*(self.screening.store_warnings if self.screening else []), *own]

    def __repr__(self) -> str:
        return (
            f"Scorer(space={self.space.name!r}, dataset={self.protocol.data.name!r}, "
            f"method={self.method.name!r}, seed={self.protocol.seed})"
        )

    def __call__(self, arch: Any) -> float:
        """The score: a finite float that depends on no other architecture."""
        return self.measure(arch).score

    def measure(self, arch: Any) -> Result:
        """The score, with the architecture's size and what was measured."""
        return self.measure_many([arch])[0]

    def measure_many(self, archs: Iterable[Any]) -> list[Result]:
        """The results in the same order, equal to single calls, computed on every core."""
        return list(measured(self._runner, archs))

    def score_many(self, archs: Iterable[Any]) -> np.ndarray:
        """The scores of `measure_many`. Memory stays flat, however many a generator gives."""
        return np.array(
            [result.score for result in measured(self._runner, archs)], dtype=np.float64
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
        return layer_table(self._runner.job, arch, plot, keep_weights)

    def calibrate(self, archs: Iterable[Any], accuracies: Iterable[float]) -> Scorer:
        """A new scorer that has learnt from five or more trained networks.

        ``accuracies`` may be of any metric where higher is better. The new scorer's `calibration`
        says how well it ranks, and can be saved.
        """
        fitted = self._fitted(archs, accuracies)
        for text in fitted.warnings:
            warnings.warn(text, NetworkWarning, stacklevel=2)
        return self._with(self._runner.job._replace(calibration=fitted))

    def _fitted(self, archs: Iterable[Any], accuracies: Iterable[float]) -> Calibration:
        if self.method.needs_pool:
            raise InputError(f"{self.method.name} scores only a pool, so it can't be calibrated.")
        values, job = checked_accuracies(accuracies), self._runner.job._replace(calibration=None)
        results = (self._with(job) if self.calibration else self).measure_many(archs)
        if len(results) != len(values):
            raise InputError(f"There are {len(results)} networks but {len(values)} accuracies.")
        undefined = undefined_score(self.method.disconnected_score)
        rows = [row for row, result in enumerate(results) if result.score > undefined]
        named = [result.arch for result in results if "input_shape" not in result.details]
        keys = [network_key(self.space, arch, self.protocol) for arch in named[:NETWORKS_CHECKED]]
        settings = job.settings() | {"networks": keys, "is_named": len(named) == len(results)}
        fitted = fit_calibration(
            [results[row] for row in rows], checked_accuracies(values[rows]), settings
        )
        names = tuple(result.arch for result in results)
        return replace(fitted, archs=names, accuracies=tuple(values.tolist()))

    def _refit_if_outdated(self) -> None:
        """Only strings of the space are built again: a file never gets to name code to run."""
        old = self.calibration
        if not (old and old.archs and old.is_outdated(self.method)):
            return
        if old.settings.get("networks") and old.settings.get("space") == self.space.name:
            with contextlib.suppress(InputError):  # then scoring says how to remake it
                new = self._fitted(old.archs, old.accuracies)
                new.settings["networks"] = old.settings["networks"]  # which the results are of
                job = self._runner.job._replace(calibration=new)
                self._start(job, self.store, self._runner.scheduler)


def _names(option: str, names: Any) -> tuple[str, ...] | None:
    is_many = isinstance(names, Iterable) and not isinstance(names, str)
    found = tuple(names) if is_many else (names,) if names else ()
    if not all(isinstance(name, str) for name in found):
        raise InputError(f"{option} takes names from model.named_modules(), not {names!r}.")
    return tuple(map(str, found)) or None
