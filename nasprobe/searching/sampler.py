"""Guided search as an Optuna sampler."""

from __future__ import annotations

import functools
import threading
import warnings
import zlib
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import cloudpickle

from entanglement.common import InputError, import_extra
from nasprobe.costs import Limit, Limits, Rule
from nasprobe.running.runner import Runner
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide
from nasprobe.searching.meter import Meter

if TYPE_CHECKING:
    import optuna
    from optuna import Study, Trial
    from optuna.distributions import BaseDistribution
    from optuna.samplers import BaseSampler
    from optuna.trial import FrozenTrial
else:
    optuna = import_extra("optuna", "optuna")

ARCH = "arch"
PROPOSAL = "nasprobe:arch"  # a trial's system attribute, which other workers read
ENQUEUED = "fixed_params"  # Optuna's own

Offers = Mapping[str, Mapping[str, Any]]
"""The values that a trial can take of some choices, each under its ``repr``."""


class GuidedSampler(optuna.samplers.BaseSampler):
    """Chooses each trial's architecture as a guided search would, from all the study's trials.

    The objective either suggests parameters that are named as in ``scorer.space.options``, or
    calls `suggest_arch`. A ``step`` or a narrower range narrows the proposals, and an enqueued
    trial may give ``arch`` or any of the choices. Failed and pruned trials count as the worst.
    Workers that share a storage get different networks; give each its own seed in ``others``.

    Args:
        others: The sampler of all other parameters, such as a learning rate. By default TPE.
        limits: As for `search`: ``max_params``, ``max_flops``, ``max_latency`` and ``where``.
    """

    def __init__(
        self,
        scorer: Runner,
        *,
        others: BaseSampler | None = None,
        where: Rule | None = None,
        **limits: Limit,
    ) -> None:
        if not isinstance(scorer, Runner):
            raise InputError(f"GuidedSampler takes a Scorer, not {scorer!r}.")
        self._start(scorer, Limits.parse(where, **limits), others)

    def _start(self, scorer: Runner, limits: Limits, others: BaseSampler | None) -> None:
        self._scorer, self._limits, self._others = scorer, limits, others
        self._space = scorer.space
        self._guide = Guide(Candidates(Meter(scorer, limits)))
        self._distributions: dict[str, BaseDistribution] = {}
        self._offers: dict[str, Mapping[str, Any]] = {}
        self._told: set[int] = set()
        self._study_name: str | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> bytes:
        """All else is learnt from the study again. The user's rule may be a lambda."""
        return cloudpickle.dumps((self._scorer, self._limits, self._others))

    def __setstate__(self, state: bytes) -> None:
        self._start(*cloudpickle.loads(state))

    def suggest_arch(self, trial: Trial) -> str:
        """The trial's architecture, which is also kept as its user attribute ``arch``."""
        if not (arch := trial.user_attrs.get(ARCH)):
            with self._lock:
                arch = self._proposal(trial.study, trial._trial_id)
        trial.set_user_attr(ARCH, arch := self._space.parse(arch))
        return arch

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict:
        _check_objectives(study)
        shared = self._others_for(trial).infer_relative_search_space(study, trial)
        return {name: kind for name, kind in shared.items() if name not in self._space.options}

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: dict) -> dict:
        return self._others_for(trial).sample_relative(study, trial, search_space)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        _check_objectives(study)
        if param_name not in self._space.options:
            others = self._others_for(trial, param_name)
            return others.sample_independent(study, trial, param_name, param_distribution)
        with self._lock:
            if self._distributions.get(param_name) != param_distribution:
                values = self._space.options[param_name]
                self._offers[param_name] = _offered(param_name, param_distribution, values)
                self._distributions[param_name] = param_distribution
            value = self._space.choices(self._proposal(study, trial._trial_id))[param_name]
        return param_distribution.to_external_repr(param_distribution.to_internal_repr(value))

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._others_for(trial).before_trial(study, trial)

    def after_trial(self, study: Study, trial: FrozenTrial, state: Any, values: Any) -> None:
        self._others_for(trial).after_trial(study, trial, state, values)
        if state == optuna.trial.TrialState.COMPLETE and self._arch_of(trial) is None:
            warnings.warn(
                "A trial chose no architecture, so nothing guided it. Call "
                "sampler.suggest_arch(trial), or suggest each of the space's choices by name: "
                f"{', '.join(self._space.options) or 'none'}.",
                stacklevel=1,
            )

    def reseed_rng(self) -> None:
        if self._others:
            self._others.reseed_rng()

    def _others_for(self, trial: FrozenTrial, name: str = "") -> BaseSampler:
        """TPE is seeded by the trial, or each worker of a study would draw the same values."""
        seed = zlib.crc32(repr((self._scorer.protocol.seed, trial.number, name)).encode())
        return self._others or optuna.samplers.TPESampler(seed=seed)

    def _proposal(self, study: Study, trial_id: int) -> str:
        """The trial's earlier one, as long as that agrees with what it is given and asks for."""
        _check_objectives(study)
        self._study_name = self._study_name or study.study_name
        if study.study_name != self._study_name:
            raise InputError("A GuidedSampler serves one study. Make another for this one.")
        trial = study._storage.get_trial(trial_id)
        if named := trial.system_attrs.get(ENQUEUED, {}).get(ARCH):
            return self._space.parse(named)
        settled = self._settled(trial)
        if settled and len(settled) == len(self._space.options):
            return self._space.parse(settled)
        offers = {name: kept for name, kept in self._offers.items() if name not in settled}
        adapt = functools.partial(self._adapted, settled, offers)
        if (earlier := trial.system_attrs.get(PROPOSAL)) and adapt(earlier) == earlier:
            return earlier
        self._guide.release(earlier)
        self._learn(study, trial)
        # Two workers may choose alike at once. Each looks again after it has said so.
        given_up = []
        while True:
            new = self._guide.ask(adapt)
            arch = new or self._guide.best(adapt)
            study._storage.set_trial_system_attr(trial_id, PROPOSAL, arch)
            if not new or self._space.simplify(arch) not in self._learn(study, trial):
                break
            given_up.append(arch)
        for other in given_up:  # the other worker may have given it up too
            self._guide.release(other)
        return arch

    def _adapted(self, settled: Mapping[str, Any], offers: Offers, arch: str) -> str:
        if not settled and not offers:
            return arch
        chosen = self._space.choices(arch) | dict(settled)
        for name, values in offers.items():
            if repr(value := chosen[name]) not in values:
                chosen[name] = min(values.values(), key=functools.partial(_distance, value))
        return self._space.parse(chosen)

    def _learn(self, study: Study, asking: FrozenTrial) -> set[str | None]:
        """From the trials of other samplers and workers too. Gives those that were not told of."""
        sign = 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1
        networks = set()
        for trial in study.get_trials(deepcopy=False):
            if trial.number in self._told or trial.number == asking.number:
                continue
            if (arch := self._arch_of(trial)) is None:
                continue
            networks.add(self._space.simplify(arch))
            if trial.state.is_finished():
                self._told.add(trial.number)
                is_complete = trial.state == optuna.trial.TrialState.COMPLETE
                self._guide.tell(arch, sign * trial.values[0] if is_complete else None)
            else:
                self._guide.reserve(arch)
        return networks

    def _settled(self, trial: FrozenTrial) -> dict[str, Any]:
        """The choices that were enqueued or have been suggested."""
        given = trial.system_attrs.get(ENQUEUED, {}) | trial.params
        return {name: value for name, value in given.items() if name in self._space.options}

    def _arch_of(self, trial: FrozenTrial) -> str | None:
        """``None`` if the trial names no architecture of the space."""
        space, proposed = self._space, trial.system_attrs.get(PROPOSAL)
        named = trial.user_attrs.get(ARCH) or trial.system_attrs.get(ENQUEUED, {}).get(ARCH)
        try:
            if settled := self._settled(trial):
                start = proposed or (named if len(settled) < len(space.options) else None)
                return space.parse((space.choices(space.parse(start)) if start else {}) | settled)
            return space.parse(named or proposed) if named or proposed else None
        except InputError:
            return None


def _check_objectives(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError("A GuidedSampler serves a study with one objective.")


def _offered(name: str, distribution: BaseDistribution, values: Sequence) -> dict[str, Any]:
    def is_offered(value: Any) -> bool:
        try:
            inner = distribution.to_internal_repr(value)
        except (TypeError, ValueError):
            return False
        return distribution._contains(inner) and distribution.to_external_repr(inner) == value

    if not (offered := {repr(value): value for value in values if is_offered(value)}):
        raise InputError(
            f"The objective asks for {name} from {distribution}, which holds none of the space's "
            f"values, such as {values[0]!r}. Give both the same values."
        )
    return offered


def _distance(first: Any, second: Any) -> float:
    are_numbers = isinstance(first, Real) and isinstance(second, Real)
    return abs(first - second) if are_numbers else 0
