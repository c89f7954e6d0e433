"""Time `entangle measure` here and at an earlier commit, in one run, imports included."""

import argparse
import compileall
import io
import json
import os
import resource
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMAND = "entangle measure cifar10 --json"
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def unpack(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
    return folder


def run(source: Path, arguments: list[str]) -> tuple[float, float, str]:
    """Seconds, CPU seconds and output of a fresh process, in an empty folder, on ``source``."""
    program = f"import sys, entanglement.cli as c; assert {str(source)!r} in c.__file__; c.main()"
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_LIMITS}
    with tempfile.TemporaryDirectory() as folder:
        cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        output = subprocess.check_output(
            [sys.executable, "-c", program, *arguments],
            cwd=folder,
            env=environment | {"PYTHONPATH": str(source)},
            text=True,
        )
        seconds = time.perf_counter() - start
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, output


def differences(then: dict, now: dict) -> str:
    """How far the figures of two runs of `entangle measure` lie apart."""
    earlier = {tuple(pair["classes"]): pair for pair in then["pairs"]}
    lines = []
    for name in ("entanglement", "nonlinear_error", "lsvc_train_accuracy"):
        gaps = [abs(pair[name] - earlier[tuple(pair["classes"])][name]) for pair in now["pairs"]]
        lines.append(f"- `{name}` differs by at most {max(gaps):.4f}")
    for title, result in (("then", then), ("now", now)):
        hardest = result["pairs"][0]
        lines.append(
            f"- {title}: {' / '.join(hardest['classes'])} is hardest, with curvature "
            f"{hardest['curvature']:.2f}; dimension {result['intrinsic_dimension']}"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on.")
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each, taken in turns")
    options, extra = parser.parse_known_args()
    arguments = [*COMMAND.split()[1:], *extra]
    with tempfile.TemporaryDirectory() as scratch:
        sources = unpack(options.commit, Path(scratch).resolve()), ROOT
        for source in sources:  # so that neither pays for compiling its modules
            compileall.compile_dir(source / "entanglement", quiet=1)
        turns = [[run(source, arguments) for source in sources] for _ in range(options.repeats)]
    (then, then_cpu), (now, now_cpu) = (
        [statistics.median(turn[side][clock] for turn in turns) for clock in (0, 1)]
        for side in (0, 1)
    )
    cells = f"{then:.1f} ({then_cpu:.0f}) | {now:.1f} ({now_cpu:.0f}) | {then / now:.2f}x"
    print(f"| command | {options.commit}, s (CPU s) | now, s (CPU s) | speed-up |")
    print(f"|---|---|---|---|\n| `{COMMAND}` | {cells} |\n")
    print(differences(*(json.loads(output) for *_, output in turns[0])))
