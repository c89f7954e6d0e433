"""Run the 27-run image study, and lay it beside table 3 or 4 of Kienitz et al.

Usage: python benchmarks/image_study.py pairs/svhn_8_9.npz [--size large] [--device cuda]
The file holds two classes, and is looked for here and then under NASPROBE_DATA.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
from kienitz_tables import print_comparison

from entanglement import regress
from entanglement.common import showing_progress
from entanglement.data import load_dataset, resolve_data_dir
from entanglement.studies.api import run_study
from entanglement.studies.designs import PAPER_DESIGNS
from entanglement.studies.runs import ImageStudy

SIZES = {
    "tiny": {"repeats": 1, "steps": 20, "intrinsic": (0, 60, 150), "max_size": 64},
    "medium": {"repeats": 4, "steps": 300, "max_size": 8192},
    "large": {"repeats": 8, "steps": 400, "max_size": 8192},
}
# A little below what the unpruned pair reaches with 150 added dimensions.
TARGETS = {"cifar10": 0.6, "svhn": 0.8}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", choices=list(SIZES), default="medium")
    parser.add_argument("--repeats", type=int, help="networks a size; time grows in step")
    parser.add_argument("--target", type=float, help=f"by the file's name: {TARGETS}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--folder", type=Path, help="keeps the runs, to go on from them later")
    options = parser.parse_args()

    path = options.data if options.data.exists() else resolve_data_dir(None) / options.data
    published = next((name for name in TARGETS if name in path.name), None)
    design = replace(PAPER_DESIGNS["images"], device=options.device, **SIZES[options.size])
    target = options.target or TARGETS.get(published, design.target)
    design = replace(design, target=target, repeats=options.repeats or design.repeats)
    study = ImageStudy(design, load_dataset(path))
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch, showing_progress():
        out = Path(options.folder or scratch, f"{path.stem}-{options.size}.csv")
        out.parent.mkdir(parents=True, exist_ok=True)
        result = run_study(study, out, jobs=options.jobs)
    seconds = time.perf_counter() - start

    print(f"## {path.name}: {len(result.runs) - result.resumed} new runs in {seconds:.0f} s\n")
    shown = ("target", "available", "test_size", "max_size", "repeats", "steps", "device")
    print(", ".join(f"{name} {result.settings[name]}" for name in shown))
    print(*result.warnings, sep="\n")
    runs = pd.DataFrame(result.runs, dtype=float)
    print("\n| kept | " + " | ".join(f"+{added}" for added in design.intrinsic) + " |")
    print("|---" * (1 + len(design.intrinsic)) + "|")
    for keep, shares in runs.groupby("entanglement").sample_complexity:
        cells = ("censored" if pd.isna(share) else f"{share:.4f}" for share in shares)
        print(f"| {keep:g} | " + " | ".join(cells) + " |")
    print_comparison(regress(runs), published)


if __name__ == "__main__":
    main()
