"""The 200-epoch record of each cell, from NAS-Bench-201's ``.pth`` or the NATS-Bench archive."""

import bz2
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np

from entanglement.common import InputError, progress
from entanglement.data import read_pickle

Record = dict[str, Any]
NATS_RECORD = re.compile(r"\d{6}\.pickle\.pbz2")


def source_files(path: Path) -> list[Path]:
    """The files whose contents make up a source."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if NATS_RECORD.fullmatch(file.name))


def read_records(path: Path) -> Iterator[Record]:
    if path.is_dir():
        return _folder_records(path)
    return _tar_records(path) if path.suffix.lower() == ".tar" else _pth_records(path)


def _folder_records(path: Path) -> Iterator[Record]:
    files = source_files(path)
    for file in progress(files, "Records", len(files)):
        with file.open("rb") as stream:
            yield _nats_record(stream, str(file))


def _tar_records(path: Path) -> Iterator[Record]:
    try:
        with tarfile.open(path) as archive:
            members = [
                member
                for member in archive
                if member.isfile() and NATS_RECORD.fullmatch(PurePath(member.name).name)
            ]
            for member in progress(members, "Records", len(members)):
                if stream := archive.extractfile(member):
                    yield _nats_record(stream, f"{member.name} in {path}")
    except tarfile.TarError as error:
        raise InputError(f"{path} is damaged or is not a tar file. Download it again.") from error


def _nats_record(stream: IO[bytes], name: str) -> Record:
    with bz2.open(stream) as unpacked:
        by_epochs = read_pickle(unpacked, name)
    if "200" not in by_epochs:
        raise InputError(
            f"{name} has no 200-epoch results. Use NATS-Bench's topology archive (NATS-tss)."
        )
    return by_epochs["200"]


def _pth_records(path: Path) -> Iterator[Record]:
    import torch

    scalar = vars(np._core.multiarray)["scalar"]
    kinds = (np.float64, np.float32, np.int64)
    allowed = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype]
    allowed += [type(np.dtype(kind)) for kind in kinds]
    # Leaving the block withdraws all that it was given, so it must not be given the caller's own.
    added = [item for item in allowed if item not in torch.serialization.get_safe_globals()]
    try:
        with torch.serialization.safe_globals(added):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Use the NATS-Bench archive.") from error
    except Exception as error:  # damage surfaces as whatever the unpickler trips over
        raise InputError(
            f"Can't read {path}: it is damaged, or holds more than plain data, and its code is "
            "never run. Download NAS-Bench-201's .pth again."
        ) from error
    # "full" is what nas-bench-201 calls hp="200". Its API class would copy all 4.7 GB first.
    for record in content["arch2infos"].values():
        yield record["full"]
