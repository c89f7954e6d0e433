"""Writing the winner to a folder, so that nothing there is lost or half-written."""

import contextlib
import io
import itertools
import logging
import os
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common.errors import InputError, import_extra
from entanglement.common.paths import check_apart, entries, user_path
from entanglement.common.scratch import scratch_folder, writing

PROGRAM, ONNX, WEIGHTS, RECORD, PAGE = FILES = (
    *("model.pt2", "model.onnx", "weights.pt", "choice.json", "report.html"),
)
TOLERANCE = 1e-3  # on the probability of any class


def checked_folder(
    out: str | os.PathLike | None, onnx: bool, inputs: Collection[object]
) -> Path | None:
    """Refuse, before any work is done, what could not be written."""
    if onnx and out is None:
        raise InputError("The ONNX file needs a folder. Give --out too.")
    for module in ("onnxscript", "onnxruntime") if onnx else ():
        import_extra(module, "onnx")
    if out is None:
        return None
    folder = user_path(out)
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise InputError(f"Can't write to {folder}: {nearest} is not a folder. Name a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Can't write to {folder}: the folder {nearest} is read-only.")
    for name in FILES:
        check_apart(folder / name, inputs)
    return folder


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
            # The example is stored in the file, so it is none of the user's samples.
            example = samples.new_zeros(2, *samples.shape[1:])
            shapes = ({0: torch.export.Dim.AUTO},)
            program = torch.export.export(model, (example,), dynamic_shapes=shapes, strict=False)
            _check(program.module()(samples), expected)
            write_with(torch.export.save, program, folder / PROGRAM)
            if onnx:
                name = ONNX
                _check(_through_onnx(program, samples, folder / ONNX), expected)
    except OSError:
        raise
    except Exception as error:  # a user's network may hold anything, and its training must be kept
        (folder / name).unlink(missing_ok=True)
        write_with(torch.save, model.state_dict(), folder / WEIGHTS)
        cause = str(error).strip().partition("\n")[0]
        return [f"Can't write {name} for this network ({cause}). Its state dict is in {WEIGHTS}."]
    return []


def write_with(save: Callable[[Any, io.BytesIO], None], value: object, file: Path) -> Path:
    """Through memory, since torch's own writer reports a full disk without its cause."""
    save(value, buffer := io.BytesIO())
    file.write_bytes(buffer.getbuffer())
    return file


def _through_onnx(program: torch.export.ExportedProgram, samples: Tensor, file: Path) -> Tensor:
    names = {"input_names": ["samples"], "output_names": ["logits"]}
    torch.onnx.export(program, f=file, dynamo=True, external_data=False, **names)  # type: ignore[arg-type]
    session = import_extra("onnxruntime", "onnx").InferenceSession(file)
    return torch.from_numpy(session.run(None, {"samples": samples.numpy()})[0])


def _check(logits: Tensor, expected: Tensor) -> None:
    gap = float((logits.detach().softmax(1) - expected.softmax(1)).abs().max())
    if not gap <= TOLERANCE:
        raise ValueError(f"its probabilities differ from the model's by {gap:.2g}")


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
