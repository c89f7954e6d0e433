"""A search in which the score proposes and the user's function trains. None is paid for twice."""

import contextlib
import functools
import hashlib
import inspect
import math
import reprlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from entanglement.common import InputError, claim, progress_bar, showing_progress
from nasprobe.running.runner import Runner
from nasprobe.running.store import Store, key_fields
from nasprobe.running.sweep import is_rebuilt, network_key
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide
from nasprobe.searching.meter import Meter
from nasprobe.searching.ranking import Ranking

Evaluate = Callable[[str], Any]

SHARED_SETTINGS = ("space", "space_version", "task", "classes", "task_shape")
CLAIM_PREFIX = ".nasprobe-training-"
WAIT_SECONDS = 1


class Outcome(NamedTuple):
    accuracy: float | None
    error: str | None = None


class Trainings:
    """In the scorer's store, they are rows under the function's name, the space and the data.

    Attributes:
        reused: The architectures whose outcome came from the store.
    """

    def __init__(self, scorer: Runner, evaluate: Evaluate) -> None:
        self.scorer, self.evaluate = scorer, evaluate
        self.last_error: Exception | None = None
        self.reused: set[str] = set()
        self.warnings: list[str] = []
        self._stored: dict[str | None, Outcome] = {}  # by the simplified architecture
        self._unseen: list[str] = []
        self._read: dict[str, bool] = {}  # for each row, whether it had failed
        self._unsaved: dict[str, dict[str, Any]] = {}
        self._has_worked = False
        self._store = None
        if scorer.store:
            settings = {name: scorer.settings[name] for name in SHARED_SETTINGS}
            data = scorer.whole_data.digest(scorer.protocol.data.digest())
            settings |= {"data_digest": data, "evaluate": name_of(evaluate)}
            self._store = Store(scorer.store, settings | {"method": "training"})
            self.warnings = self._store.warnings
            for left in self._store.path.parent.glob(f"{CLAIM_PREFIX}*"):
                with contextlib.suppress(OSError), claim(left):
                    pass  # giving it up removes what a killed search left
            self._load()
        # What failed in an earlier run may have done so for a passing reason.
        self._stored = {key: kept for key, kept in self._stored.items() if kept.error is None}

    def unseen(self) -> list[str]:
        """The architectures that other searches have stored, since this was last asked."""
        self._load()
        archs, self._unseen = self._unseen, []
        return archs

    def is_known(self, arch: str) -> bool:
        return self.scorer.space.simplify(arch) in self._stored

    def outcome(self, arch: str) -> Outcome | None:
        """From the store, or by training it. ``None`` while another search is training it."""
        if not self.is_known(arch):
            with self._claim(arch) as is_ours:
                self._load()
                if not self.is_known(arch):
                    return self._evaluate(arch) if is_ours else None
        self.reused.add(arch)
        return self._stored[self.scorer.space.simplify(arch)]

    def _load(self) -> None:
        if not self._store:
            return
        space = self.scorer.space
        keys = [key for key in self._store.archs() if self._read.get(key, True)]
        for key, row in self._store.load(keys).items():
            outcome = _outcome(row.get("accuracy"))
            outcome = outcome._replace(error=row.get("error") or outcome.error)
            if outcome.error and key in self._read:
                continue
            self._read[key] = outcome.error is not None
            if is_rebuilt(space, key, self.scorer.protocol):  # the space may have changed since
                self._unseen.append(arch := key_fields(key)["arch"])
                self._stored[space.simplify(arch)] = outcome
                self._has_worked |= outcome.error is None

    @contextlib.contextmanager
    def _claim(self, arch: str) -> Iterator[bool]:
        if not self._store:
            yield True
            return
        path = self._store.path.resolve()
        named = path.name, self._store.key, self.scorer.space.simplify(arch)
        digest = hashlib.sha256(repr(named).encode()).hexdigest()[:32]
        with claim(path.with_name(CLAIM_PREFIX + digest)) as is_ours:
            yield is_ours

    def _evaluate(self, arch: str) -> Outcome:
        """Failures are saved once a training works: until then the function may be at fault."""
        # The key names the architecture too: a choice may sway the training and not the network.
        key = network_key(self.scorer.space, arch, self.scorer.protocol) if self._store else arch
        try:
            outcome = _outcome(self.evaluate(arch))
        except Exception as error:
            self.last_error = error.with_traceback(None)  # its frames would hold on to the model
            outcome = Outcome(None, f"{type(error).__name__}: {error}")
        except BaseException:
            self._save_failures()
            raise
        self._read[key], row = False, {"arch": arch, **outcome._asdict()}
        if outcome.error:
            self._unsaved[key] = row
        elif self._store:
            self._store.save({key: row}, replace=True)
        self._has_worked |= outcome.error is None
        if self._has_worked:
            self._save_failures()
        return outcome

    def _save_failures(self) -> None:
        if self._store and self._unsaved:
            self._store.save(self._unsaved)
        self._unsaved = {}


def guided_search(
    meter: Meter, evaluate: Evaluate | None, budget: int, baseline: str | None
) -> Ranking:
    """The trained networks, the most accurate first and the failures last.

    The ``baseline`` is trained first, and is among them only if it meets the limits.
    """
    if meter.front:
        raise InputError("A guided search seeks the one best network, not a front. Give a limit.")
    if not callable(evaluate):
        raise InputError(
            "A guided search needs evaluate (--evaluate): a function that trains one architecture "
            "and returns its accuracy."
        )
    guide, trainings = Guide(Candidates(meter)), Trainings(meter.scorer, evaluate)
    outcomes = _train(guide, trainings, budget, baseline)
    fitting = [
        arch for arch in outcomes if arch != baseline or meter.confirms(arch, carefully=True)
    ]
    if not fitting:
        raise meter.unmet()
    accuracy = {arch: value for arch, (value, _) in outcomes.items() if value is not None}
    failed = [arch for arch in outcomes if arch not in accuracy]
    example = failed and f"{failed[-1]}: {outcomes[failed[-1]].error}"
    if not accuracy:
        raise InputError(
            f"All {len(failed):,} trainings failed. The last was of {example}. evaluate must take "
            "an architecture's string and return a number; try it on that one."
        ) from trainings.last_error
    warnings = [*trainings.warnings]
    if failed:
        warnings.append(f"{len(failed):,} training(s) failed and were skipped, such as {example}.")
    if reused := len(trainings.reused):
        warnings.append(
            f"{reused:,} training(s) came from the store. If the function has changed what it "
            "measures, rename it or use another store."
        )
    columns = {
        arch: meter.fields(arch) | outcome._asdict() | {"training": number}
        for number, (arch, outcome) in enumerate(outcomes.items(), start=1)
    }
    ordered = sorted(fitting, key=lambda arch: -accuracy.get(arch, -math.inf))
    screened = guide.pool if meter.scorer.screening else ()
    return Ranking(meter.scorer.measure_many(ordered), screened, columns=columns, warnings=warnings)


def _train(
    guide: Guide, trainings: Trainings, budget: int, baseline: str | None
) -> dict[str, Outcome]:
    """Stored trainings count against the budget, and are all learnt from before any new one.

    They are taken as the guide asks for them, so a resumed search goes the way of an unbroken one.
    """
    meter = guide.meter
    outcomes: dict[str, Outcome] = {}
    waiting: list[str] = []
    elsewhere: list[str] = []  # another search is training them
    with progress_bar("training", budget) as bar:
        if baseline:
            while not (first := trainings.outcome(baseline)):
                time.sleep(WAIT_SECONDS)
            guide.tell(baseline, first.accuracy)
            outcomes[baseline] = first
            bar.update()
        while len(outcomes) < budget:
            with showing_progress(False) if outcomes else contextlib.nullcontext():
                arch = guide.ask()
            waiting += (
                new for new in trainings.unseen() if new not in outcomes and meter.allows(new)
            )
            if arch in waiting:
                due = [waiting.pop(waiting.index(arch))]
            elif waiting:
                fitting = [stored for stored in waiting if meter.confirms(stored, carefully=True)]
                due, waiting = sorted(fitting, key=trainings.is_known, reverse=True), []
                guide.release(arch)
            elif arch:
                due = [arch]
            elif due := [other for other in elsewhere if other not in outcomes]:
                time.sleep(WAIT_SECONDS)
                elsewhere = []
            else:
                break
            for arch in due:
                if arch in outcomes or (len(outcomes) >= budget and not trainings.is_known(arch)):
                    continue
                if outcome := trainings.outcome(arch):
                    guide.tell(arch, outcome.accuracy)
                    outcomes[arch] = outcome
                    bar.update()
                else:
                    guide.reserve(arch)
                    elsewhere.append(arch)
    return outcomes


def name_of(function: Callable) -> str:
    """What stands for a function in a store. It stays the same when the function is edited."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        given = [*enumerate(function.args), *sorted(function.keywords.items())]
        shown = [f"{key}={value!r}" for key, value in given if isinstance(value, str | int | float)]
        return f"{name_of(function.func)}({', '.join(shown)})"
    named = function if hasattr(function, "__qualname__") else type(function)
    name = f"{getattr(named, '__module__', None)}:{named.__qualname__}"
    if inspect.isfunction(function) and function.__name__ == "<lambda>":  # which names them all
        constants = [value for value in function.__code__.co_consts if not inspect.iscode(value)]
        name += repr([*function.__code__.co_names, *function.__code__.co_freevars, *constants])
    return name


def _outcome(returned: Any) -> Outcome:
    """A number, or a tensor or an array that holds one."""
    value = returned.item() if hasattr(returned, "item") else returned
    if hasattr(value, "__float__") and math.isfinite(value):
        return Outcome(float(value))
    return Outcome(None, f"returned {reprlib.repr(value)}, not a finite number")
