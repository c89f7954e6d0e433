"""Downloading official files, so that a failure or an interruption leaves nothing behind."""

import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from entanglement.common.console import progress_bar
from entanglement.common.errors import InputError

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
    root.mkdir(parents=True, exist_ok=True)
    # The scratch folder is on the destination's file system, so each move is atomic.
    with tempfile.TemporaryDirectory(prefix=".download-", dir=root) as scratch:
        files = [_fetch(download, Path(scratch))]
        if download.is_archive:
            with tarfile.open(files[0]) as archive:
                archive.extractall(scratch, filter="data")
            files = sorted(Path(scratch, download.folder).iterdir())
        (root / download.folder).mkdir(parents=True, exist_ok=True)
        for file in files:
            file.replace(root / download.folder / file.name)


def _fetch(download: Download, scratch: Path) -> Path:
    import pooch

    file = scratch / download.file_name
    # pooch tests the bar for truth, which a tqdm bar with no total yet fails.
    with progress_bar(file.name, total=1, unit="B", unit_scale=True) as bar:
        downloader = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
        downloader(download.url, str(file), None)
    if (md5 := pooch.file_hash(str(file), "md5")) != download.md5:
        raise ValueError(f"the MD5 checksum of {file.name} is {md5}, not {download.md5}.")
    return file
