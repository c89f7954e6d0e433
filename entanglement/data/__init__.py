"""One loader for named data sets, files, arrays and torch data."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.data.arrays import as_array
    from entanglement.data.cells import bare_number
    from entanglement.data.dataset import DIMMEST_BYTE_SCALE, Dataset, is_series
    from entanglement.data.delimited import PREVIEW_LINES
    from entanglement.data.encoding import Encoding
    from entanglement.data.equal_rows import distinct_rows
    from entanglement.data.holdout import Split, SplitRecord, choose_split, split_data
    from entanglement.data.images import read_image
    from entanglement.data.intervals import Units, score_interval
    from entanglement.data.labels import Target, Unlabelled, encode_labels, name_list, target_of
    from entanglement.data.limits import choose_rows
    from entanglement.data.loading import as_pandas, load_dataset
    from entanglement.data.locations import cache_dir, resolve_data_dir
    from entanglement.data.numpy_files import read_npy
    from entanglement.data.photos import photo_crops
    from entanglement.data.pickles import read_pickle
    from entanglement.data.split_keys import described
    from entanglement.data.streams import (
        Pair,
        axes_of,
        class_names_of,
        inputs_of,
        is_indexed,
        read_pairs,
        split,
    )
    from entanglement.data.table import Table, read_table
else:
    __getattr__ = lazy_exports(__name__)
