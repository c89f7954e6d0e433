"""Downloading official files, so that a failure or an interruption leaves nothing behind."""

import tarfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from entanglement.common import InputError, progress_bar, scratch_folder

TIMEOUT_SECONDS = 30


def download_all(name: str, site: str, md5s: Mapping[str, str], root: Path, folder: Path) -> None:
    """Fetch and check each file, and put it or, of an archive, its files in ``folder``."""
    for done, file in enumerate(md5s):
        try:
            _install(site, file, md5s[file], root, folder)
        except (OSError, ValueError, tarfile.TarError) as error:
            steps = "\n".join(
                f"  unpack {site}{missing} in {root}, so that {folder} holds its files"
                if missing.endswith(".tar.gz")
                else f"  save {site}{missing} as {folder / missing}"
                for missing in list(md5s)[done:]
            )
            raise InputError(
                f"{name} is not in {root}, and downloading it failed: {error}\n"
                f"Point --data-dir or NASPROBE_DATA at a folder that has it, or by hand:\n{steps}"
            ) from error


def _install(site: str, file: str, md5: str, root: Path, folder: Path) -> None:
    import pooch

    root.mkdir(parents=True, exist_ok=True)
    log, unpack = pooch.get_logger(), pooch.Untar() if file.endswith(".tar.gz") else None
    with ExitStack() as stack:
        stack.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True  # it would name the scratch folder
        # The scratch folder is on the destination's file system, so each move is atomic.
        scratch = stack.enter_context(scratch_folder(root))
        # pooch tests the bar for truth, which a tqdm bar with no total yet fails.
        bar = stack.enter_context(progress_bar(file, 1, unit="B", unit_scale=True))
        downloader = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
        fetched = pooch.retrieve(site + file, f"md5:{md5}", file, scratch, unpack, downloader)
        folder.mkdir(parents=True, exist_ok=True)
        for path in map(Path, fetched if unpack else [fetched]):
            path.replace(folder / path.name)
