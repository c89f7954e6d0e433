"""The user's training function, whose outcomes are kept so that none is paid for twice."""

import contextlib
import functools
import hashlib
import inspect
import math
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from entanglement.common import InputError, claim
from nasprobe.running.keys import network_key
from nasprobe.running.store import Store
from nasprobe.scorer import Scorer

Evaluate = Callable[[str], Any]

SHARED_SETTINGS = ("space", "space_version", "task", "classes", "task_shape")
CLAIM_PREFIX = ".nasprobe-training-"


class Outcome(NamedTuple):
    accuracy: float | None
    error: str | None = None


class Trainings:
    """In the scorer's store, they are rows under the function's name, the space and the data.

    Attributes:
        reused: The architectures whose outcome came from the store.
    """

    def __init__(self, scorer: Scorer, evaluate: Evaluate) -> None:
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
                    return self._train(arch) if is_ours else None
        self.reused.add(arch)
        return self._stored[self.scorer.space.simplify(arch)]

    def _key(self, arch: str) -> str:
        """It names the architecture too: a choice may sway the training and not the network."""
        return network_key(self.scorer.space, arch, self.scorer.protocol)

    def _load(self) -> None:
        if not self._store:
            return
        keys = [key for key in self._store.archs() if self._read.get(key, True)]
        for key, row in self._store.load(keys).items():
            outcome = _outcome(row.get("accuracy"))
            outcome = outcome._replace(error=row.get("error") or outcome.error)
            if outcome.error and key in self._read:
                continue
            self._read[key] = outcome.error is not None
            with contextlib.suppress(InputError):  # the space may have been narrowed since
                if self._key(arch := self.scorer.space.parse(row.get("arch", key))) == key:
                    self._stored[self.scorer.space.simplify(arch)] = outcome
                    self._unseen.append(arch)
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

    def _train(self, arch: str) -> Outcome:
        """Failures are saved once a training works: until then the function may be at fault."""
        key = self._key(arch) if self._store else arch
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
        constants = [each for each in function.__code__.co_consts if not inspect.iscode(each)]
        name += repr([*function.__code__.co_names, *function.__code__.co_freevars, *constants])
    return name


def _outcome(returned: Any) -> Outcome:
    """A number, or a tensor or an array that holds one."""
    value = returned.item() if hasattr(returned, "item") else returned
    if hasattr(value, "__float__") and math.isfinite(value):
        return Outcome(float(value))
    return Outcome(None, f"returned {reprlib.repr(value)}, not a finite number")
