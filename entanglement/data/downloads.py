"""Downloading official files, so that a failure or an interruption leaves nothing behind."""

import tarfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from entanglement.common.console import progress_bar
from entanglement.common.errors import InputError
from entanglement.common.scratch import scratch_folder

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    """A file at ``url`` that belongs in ``folder``, or an archive that unpacks to ``folder``."""

    url: str
    md5: str
    folder: str = ""

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def is_archive(self) -> bool:
        return self.url.endswith(".tar.gz")

    def by_hand(self, root: Path) -> str:
        """What a user can do in place of this download."""
        if self.is_archive:
            return f"unpack {self.url} in {root}, so that {root / self.folder} holds its files"
        return f"save {self.url} as {root / self.folder / self.file_name}"


def download_all(name: str, downloads: list[Download], root: Path) -> None:
    """Fetch and check each file, and put it in its place under ``root``."""
    for done, download in enumerate(downloads):
        try:
            _install(download, root)
        except (OSError, ValueError, tarfile.TarError) as error:
            steps = "\n".join(f"  {missing.by_hand(root)}" for missing in downloads[done:])
            raise InputError(
                f"{name} is not in {root}, and downloading it failed: {error}\n"
                f"Point --data-dir or NASPROBE_DATA at a folder that has it, or by hand:\n{steps}"
            ) from error


def _install(download: Download, root: Path) -> None:
    import pooch

    root.mkdir(parents=True, exist_ok=True)
    log = pooch.get_logger()
    with ExitStack() as stack:
        stack.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True  # it would name the scratch folder
        # The scratch folder is on the destination's file system, so each move is atomic.
        scratch = stack.enter_context(scratch_folder(root))
        # pooch tests the bar for truth, which a tqdm bar with no total yet fails.
        bar = stack.enter_context(progress_bar(download.file_name, 1, unit="B", unit_scale=True))
        fetched = pooch.retrieve(
            download.url,
            f"md5:{download.md5}",
            download.file_name,
            scratch,
            processor=pooch.Untar() if download.is_archive else None,
            downloader=pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS),
        )
        (root / download.folder).mkdir(parents=True, exist_ok=True)
        for file in map(Path, fetched if download.is_archive else [fetched]):
            file.replace(root / download.folder / file.name)
