"""Writing the winner to a folder, so that nothing there is lost or half-written."""

import contextlib
import io
import itertools
import logging
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common import (
    InputError,
    check_apart,
    entries,
    import_extra,
    own_random_state,
    scratch_folder,
    user_path,
    writing,
)
from nasprobe.picking.prediction import FILES, ONNX, PROGRAM, WEIGHTS, ExportedModel

TOLERANCE = 1e-3  # on the probability of any class, or as a share of the largest number


def checked_folder(
    out: str | os.PathLike | None, onnx: bool, inputs: Collection[object]
) -> Path | None:
    """Refuse, before any work is done, what could not be written."""
    if onnx and out is None:
        raise InputError("The ONNX file needs a folder. Give --out too.")
    if out is None:
        return None
    folder = user_path(out)
    nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not nearest.is_dir():
        raise InputError(f"Can't write to {folder}: {nearest} is not a folder. Name a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Can't write to {folder}: the folder {nearest} is read-only.")
    for name in FILES:
        check_apart(folder / name, inputs)
    if onnx:
        _check_onnx_exporter()
    return folder


def _check_onnx_exporter() -> None:
    """Torch and onnxscript are released apart, and not every pair of them works."""
    versions = {"torch": torch.__version__}
    with _quiet():
        for name in ("onnxscript", "onnxruntime"):
            versions[name] = import_extra(name, "onnx").__version__
    with own_random_state(), _quiet():
        layers = nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 2)
        model, samples = nn.Sequential(*layers).float().eval(), torch.rand(3, 1, 2, 2).float()
        try:
            _check(_run_onnx(_as_onnx(_as_program(model, samples)), samples), model(samples))
        except Exception as error:  # the exporters share no narrower one
            installed = ", ".join(f"{name} {version}" for name, version in versions.items())
            raise InputError(
                f"The ONNX exporter does not work with {installed} ({_first_line(error)}). "
                "Upgrade them, or leave out --onnx."
            ) from error


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into ``folder`` once all are written.

    An earlier run's files move together into ``previous-1``, or the next free number.
    """
    with writing(folder), contextlib.ExitStack() as stack:
        folder.mkdir(parents=True, exist_ok=True)
        yield (scratch := stack.enter_context(scratch_folder(folder)))
        if earlier := [folder / name for name in FILES if os.path.lexists(folder / name)]:
            places = (folder / f"previous-{number}" for number in itertools.count(1))
            kept = next(place for place in places if not os.path.lexists(place))
            kept.mkdir()
            for file in earlier:
                file.rename(kept / file.name)
        for file in entries(scratch):
            file.rename(folder / file.name)


def export(model: nn.Module, samples: Tensor, folder: Path, onnx: bool) -> list[str]:
    """Write the model, hold each file to it on ``samples``, and return any warnings."""
    with torch.no_grad():
        expected = model(samples)
    name = PROGRAM
    try:
        with _quiet():
            program = _as_program(model, samples)
            _check(program.module()(samples), expected)
            write_with(torch.export.save, program, folder / PROGRAM)
            name = "a model that `nasprobe.load` opens"
            _check(ExportedModel(folder / PROGRAM)(samples), expected)
            if onnx:
                name = ONNX
                _check(_run_onnx(graph := _as_onnx(program), samples), expected)
                (folder / ONNX).write_bytes(graph)
    except OSError:
        raise
    except Exception as error:  # a user's network may hold anything, and its training must be kept
        write_with(torch.save, model.state_dict(), folder / WEIGHTS)
        cause = _first_line(error)
        return [f"Can't write {name} for this network ({cause}). Its state dict is in {WEIGHTS}."]
    return []


def write_with(save: Callable[[Any, io.BytesIO], None], value: object, file: Path) -> Path:
    """Through memory, since torch's own writer reports a full disk without its cause."""
    save(value, buffer := io.BytesIO())
    file.write_bytes(buffer.getbuffer())
    return file


def _as_program(model: nn.Module, samples: Tensor) -> torch.export.ExportedProgram:
    # The example is stored in the file, so it is none of the user's samples.
    example = samples.new_zeros(2, *samples.shape[1:])
    shapes = ({0: torch.export.Dim.AUTO},)
    return torch.export.export(model, (example,), dynamic_shapes=shapes, strict=False)


def _as_onnx(program: torch.export.ExportedProgram) -> bytes:
    names: dict[str, Any] = {"input_names": ["samples"], "output_names": ["logits"]}
    exported: Any = torch.onnx.export(program, dynamo=True, **names)
    return exported.model_proto.SerializeToString()


def _run_onnx(graph: bytes, samples: Tensor) -> Tensor:
    runtime = import_extra("onnxruntime", "onnx")
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return torch.from_numpy(session.run(None, {"samples": samples.numpy()})[0])


def _first_line(error: Exception) -> str:
    return re.sub(r"\x1b\[\d+m", "", str(error)).strip().partition("\n")[0]


def _check(outputs: Tensor, expected: Tensor) -> None:
    if expected.shape[1] == 1:
        gaps = (outputs - expected) / expected.abs().max().clamp(min=1e-30)
    else:
        gaps = outputs.softmax(1) - expected.softmax(1)
    if not (gap := float(gaps.detach().abs().max())) <= TOLERANCE:
        raise ValueError(f"its answers differ from the model's by {gap:.2g}")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters narrate their steps, and stdout may be holding JSON."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
