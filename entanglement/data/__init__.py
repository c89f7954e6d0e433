"""One loader for named data sets, files, arrays and torch data."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.data.arrays import (
        DIMMEST_BYTE_SCALE,
        Target,
        Unlabelled,
        choose_rows,
        distinct_rows,
        encode_labels,
        name_list,
    )
    from entanglement.data.dataset import Dataset, Encoding, is_series
    from entanglement.data.holdout import Split, SplitRecord, choose_split, split_data
    from entanglement.data.images import read_image
    from entanglement.data.intervals import Units, score_interval, wilson_interval
    from entanglement.data.loading import GivenData, load_dataset
    from entanglement.data.named import cache_dir, photo_crops, resolve_data_dir
    from entanglement.data.numpy_files import read_npy, read_pickle
    from entanglement.data.parsing import PREVIEW_LINES, bare_number
    from entanglement.data.streams import MOST_STREAMED, read_inputs
    from entanglement.data.table import Table, read_table
else:
    __getattr__, __dir__ = lazy_exports(__name__)

# The other names above are for nasprobe, and are not public.
__all__ = ["Dataset", "Encoding", "load_dataset", "resolve_data_dir"]
