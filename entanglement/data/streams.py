"""The one reader of torch data, and of any other source that gives a sample or batch at a time."""

import copy
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from entanglement.common import InputError, own_random_state, progress
from entanglement.data.arrays import as_array, channels_last, check_size, choose_rows
from entanglement.data.dataset import Dataset, Request, from_arrays
from entanglement.data.images import pixels, resized, stack_samples

NAME = "arrays"
SAMPLE_KEYS = ("image", "img", "images", "pixel_values", "x", "X", "data", "features", "input")
LABEL_KEYS = ("label", "labels", "y", "target")

Pair = tuple[Any, Any]


def read_stream(source: Any, request: Request) -> Dataset:
    samples, labels = [], []
    if request.y is not None:
        y = as_array("y", request.y)
        if not isinstance(source, Sequence) or y.shape[:1] != (len(source),):
            raise InputError(
                "y goes with an array or a list, and has one label per sample. "
                "A torch Dataset, a DataLoader or a generator must give (sample, label) pairs."
            )
        source = list(zip(source, y, strict=True))
    with read_pairs(source, request.limit, request.seed) as (pairs, count):
        for sample, label in progress(pairs, "Samples", count):
            samples.append(_sample(inputs_of(sample), request.size))
            check_size(NAME, (count or len(samples), *samples[-1].shape), "Pass limit=N.")
            labels.append(None if label is None else as_array("A label", label).squeeze().tolist())
    X, given = stack_samples(NAME, samples), labels.count(None) < len(labels)
    data = from_arrays(NAME, X, labels if given else None, request.need_labels, is_laid_out=True)
    names = class_names_of(source)
    if data.labels.dtype.kind in "iu" and 0 <= data.labels[0] <= data.labels[-1] < len(names):
        classes = tuple(str(names[label]) for label in data.labels)
        return replace(data, classes=classes) if len(set(classes)) == len(classes) else data
    return data


@contextmanager
def read_pairs(
    source: Any, limit: int | None, seed: int
) -> Iterator[tuple[Iterator[Pair], int | None]]:
    """Inputs with their targets, and how many there will be if that is known.

    They are a random ``limit`` of an indexed source, or the first of any other. ``seed`` also
    fixes shuffling and augmentation, whose generators are put back afterwards.
    """
    sampler = getattr(source, "sampler", None)
    owners = source, sampler, getattr(getattr(source, "batch_sampler", None), "sampler", None)
    with own_random_state(seed, generators=[getattr(owner, "generator", None) for owner in owners]):
        items, count = source, None
        if is_torch(source, "DataLoader"):
            items = copy.copy(source)
            items._iterator = None  # the caller's persistent workers may be in mid-epoch
            if source.batch_sampler is not None:
                is_stock = getattr(source.collate_fn, "__name__", "") == "default_collate"
                items = chain.from_iterable(_unbatched(batch, is_stock) for batch in items)
            if isinstance(sampler, Sized) and source.batch_size:
                count = min(len(sampler), limit or sys.maxsize)
        elif is_indexed(source):
            rows = choose_rows(len(source), limit, seed).tolist()
            items, count = (source[row] for row in rows), len(rows)
        yield map(split, islice(items, limit)), count


def is_torch(source: Any, *kinds: str) -> bool:
    # Without torch already imported, the source can't be one of its classes.
    module = sys.modules.get("torch.utils.data")
    return module is not None and any(isinstance(source, getattr(module, kind)) for kind in kinds)


def is_indexed(source: Any) -> bool:
    has_rows = hasattr(source, "__getitem__") and isinstance(source, Sized)
    return has_rows and not is_torch(source, "IterableDataset")


def class_names_of(source: Any) -> Sequence[Any]:
    """The ``classes`` that torchvision-style data sets carry, through loaders and subsets."""
    while is_torch(source, "DataLoader", "Subset"):
        source = source.dataset
    names = None if getattr(source, "target_transform", None) else getattr(source, "classes", None)
    return names if isinstance(names, Sequence) else ()


def split(item: Any) -> Pair:
    """The input and the target of one item. A dict stays whole, for `inputs_of`."""
    if isinstance(item, Mapping):
        return item, next((item[key] for key in LABEL_KEYS if key in item), None)
    if not isinstance(item, tuple | list) or not item or np.isscalar(item[0]):
        return item, None
    # After a class come extras, such as an index. Otherwise the target is last, after each input.
    if len(item) > 2 and axes_of(item[1]) and not _is_raw_image(item[0]):
        return tuple(item[:-1]), item[-1]
    return item[0], item[1] if len(item) > 1 else None


def inputs_of(item: Any, is_batch: bool = False) -> Any:
    """What a model takes of a dict, the main input first: all but the target and any text."""
    if not isinstance(item, Mapping):
        return item
    firsts = {k: v[0] if isinstance(v, list | tuple) and v else v for k, v in item.items()}
    keys = [key for key in item if key not in LABEL_KEYS and not isinstance(firsts[key], str)]
    if not keys:
        raise InputError(f"None of {list(item)} holds numbers. Give (sample, label) pairs.")
    keys.sort(key=lambda key: (not axes_of(item[key]), key not in (*SAMPLE_KEYS, "input_ids")))
    is_alone = len(keys) == 1 or _is_raw_image(item[keys[0]][0] if is_batch else item[keys[0]])
    return item[keys[0]] if is_alone else {key: item[key] for key in keys}


def axes_of(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + axes_of(value[0] if value else 0)
    return 3 if hasattr(value, "getbands") else getattr(value, "ndim", 0)


def _is_raw_image(value: Any) -> bool:
    """One that no model takes as it is, so that whatever comes with it is not an input either."""
    return axes_of(value) == 3 and not (hasattr(value, "detach") and value.is_floating_point())


def _unbatched(batch: Any, is_stock: bool) -> Iterable[Any]:
    """The items that a batch was collated from: by torch's own function if ``is_stock``."""

    def parts_of(group: Any) -> Sequence[Any]:
        parts = list(group.values()) if isinstance(group, Mapping) else group
        return parts if isinstance(parts, list | tuple) else [parts]

    def count_of(parts: Sequence[Any]) -> int:
        if arrays := [part for part in parts if getattr(part, "ndim", 0)]:
            return len(arrays[0])
        is_nested = isinstance(parts[0], Mapping) or (is_stock and isinstance(parts[0], list))
        return count_of(parts_of(parts[0])) if is_nested else len(parts[-1])

    def rows_of(part: Any, is_group: bool = False) -> Iterable[Any]:
        if isinstance(part, list | tuple) and part and not is_group:
            # A list holds a batch for each input, or samples that could not be stacked.
            are_batches = all(axes_of(one) in (2, 4) and len(one) == count <= 3 for one in part)
            is_group = len(part) != count or are_batches or (is_stock and not np.isscalar(part[0]))
        if is_group or isinstance(part, Mapping):
            rows = zip(*map(rows_of, parts_of(part)), strict=True)
            is_dict = isinstance(part, Mapping)
            return [dict(zip(part, row, strict=True)) for row in rows] if is_dict else rows
        return part if axes_of(part) and len(part) == count else [part] * count  # as a flag is

    count = count_of(parts_of(batch))
    return rows_of(batch, isinstance(batch, list | tuple))


def _sample(sample: Any, size: int | None) -> np.ndarray:
    if isinstance(sample, Mapping) and axes_of(main := max(sample.values(), key=axes_of)):
        sample = main  # beside a picture or a vector come extras, such as an index
    if hasattr(sample, "getbands"):
        return pixels(sample, size)
    is_several = isinstance(sample, tuple) and len(getattr(sample[0], "shape", ())) > 0
    if is_several or isinstance(sample, Mapping):
        raise InputError("A sample has several inputs. Give a DataFrame, or (sample, label) pairs.")
    values = as_array(NAME, sample).copy()  # a source may fill one buffer again and again
    if values.ndim not in (2, 3):
        return values
    image = channels_last(values[None])[0]
    return image if size is None else resized(image, size)
