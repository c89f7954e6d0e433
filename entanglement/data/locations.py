"""Where named data sets and cached tables are kept."""

import os
from pathlib import Path

from entanglement.common import user_path


def cache_dir() -> Path:
    """This program's folder in the user's cache. It may not exist yet."""
    from platformdirs import user_cache_path

    return user_cache_path("nasprobe", appauthor=False)


def resolve_data_dir(data_dir: str | os.PathLike | None = None) -> Path:
    """``data_dir``, else ``$NASPROBE_DATA``, else the user's cache folder."""
    chosen = data_dir or os.environ.get("NASPROBE_DATA")
    return user_path(chosen) if chosen else cache_dir()
