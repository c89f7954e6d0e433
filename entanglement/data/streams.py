"""The one reader of torch data, and of any other source that gives a sample or batch at a time."""

import copy
import os
import random
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from entanglement.common import InputError, own_random_state, progress
from entanglement.data.arrays import (
    MAX_VALUES,
    Target,
    as_array,
    channels_last,
    check_size,
    choose_rows,
    target_of,
)
from entanglement.data.dataset import Dataset, Request, from_arrays
from entanglement.data.images import pixels, resized, stack_samples

NAME = "arrays"
SAMPLE_KEYS = ("image", "img", "images", "pixel_values", "x", "X", "data", "features", "input")
LABEL_KEYS = ("label", "labels", "y", "target")
IMAGE_CHANNELS = 4  # at most
MOST_STREAMED = 100_000  # items of a source without a length, which may never end
MOST_TEXTS = 1_000_000, MOST_STREAMED  # rows read for their ids, with a length and without
MOST_VALUES = 2_000_000  # read for the targets alone, in 10,000 rows at most
FEWEST_SAMPLES = 4  # a shorter tuple of arrays holds a model's inputs, and not samples

InputAndTarget = tuple[Any, Any]


class ModelInputs(NamedTuple):
    """Data in memory as a model would take it, which `load_dataset` would lay out anew.

    Attributes:
        form: "plain" is pictures or rows of numbers, which `load_dataset` can take from here.
            Series, token ids and several inputs are one "batch", or a list of "samples".
        labels: A value or a row for each sample, if the source has such targets.
        target: That of the whole source, unless `load_dataset` can tell.
        vocabulary: How many token ids the whole of a stream has, or 0.
    """

    form: Literal["plain", "batch", "samples"]
    inputs: Any
    labels: np.ndarray | None
    target: Target | None = None
    vocabulary: int = 0
    warnings: tuple[str, ...] = ()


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
    with _pairs(source, request.limit, request.seed) as (pairs, count):
        for sample, label in progress(pairs, "Samples", count):
            samples.append(_sample(_inputs_of(sample), request.image_size))
            check_size(NAME, (count or len(samples), *samples[-1].shape), "Pass limit=N.")
            labels.append(None if label is None else as_array("A label", label).squeeze().tolist())
    X, given = stack_samples(NAME, samples), labels.count(None) < len(labels)
    data = from_arrays(NAME, X, labels if given else None, request.need_labels, is_laid_out=True)
    names = _class_names(source)
    if data.labels.dtype.kind in "iu" and 0 <= data.labels[0] <= data.labels[-1] < len(names):
        classes = tuple(str(names[label]) for label in data.labels)
        return replace(data, classes=classes) if len(set(classes)) == len(classes) else data
    return data


def read_inputs(source: Any, limit: int, seed: int) -> ModelInputs | None:
    """Arrays whole, or ``limit`` samples of a stream. ``None`` for a source of any other kind."""
    source = as_pandas(source)
    is_pair, is_dict = isinstance(source, tuple) and len(source) == 2, isinstance(source, Mapping)
    inputs, targets = (
        source if is_pair else _input_and_target(source) if is_dict else (source, None)
    )
    is_named = isinstance(inputs, str | bytes | os.PathLike)
    if is_named or not (isinstance(inputs, Iterable) or _is_indexed(inputs)):
        return None
    y, inputs = _as_targets(targets), _inputs_of(inputs, is_batch=True)
    is_tuple = is_pair and isinstance(inputs, tuple) and len(inputs) < FEWEST_SAMPLES
    is_several = isinstance(inputs, Mapping) or (is_tuple and all(map(_is_array, inputs)))
    if is_several or (_is_array(inputs) and len(inputs) and not _is_plain(inputs[0])):
        return ModelInputs("batch", inputs, y, Target() if y is None else target_of(y))
    is_table = hasattr(inputs, "iloc") or hasattr(inputs, "toarray")
    if is_pair or is_dict or is_table or _is_array(inputs):
        return ModelInputs("plain", inputs, y)
    with _pairs(source, limit, seed) as (stream, _):
        pairs = list(map(_owned, stream))
    if not pairs:
        raise InputError("The data set is empty: it gave no samples.")
    target, vocabulary, warnings = _survey(source, pairs, seed)
    samples = [_inputs_of(sample) for sample, _ in pairs]
    y = None if target.kind == "other" else _as_targets([label for _, label in pairs])
    is_plain = _is_plain(samples[0])
    return ModelInputs("plain" if is_plain else "samples", samples, y, target, vocabulary, warnings)


def as_pandas(source: Any) -> Any:
    """A table of any other library, or a list of its rows, as a DataFrame. Anything else stays."""
    # A Hugging Face Dataset has a `format`, which is "custom" if it transforms its rows.
    is_hub = hasattr(source, "column_names") and hasattr(source, "format")
    is_list = isinstance(source, list) and source and isinstance(source[0], Mapping)
    if is_list or (is_hub and source.format["type"] != "custom"):
        row = source[0] if len(source) else {}
        axes = [axes_of(row[key]) for key in row if key not in LABEL_KEYS]
        # Pictures, token ids and lone vectors are what a model takes, and no columns.
        if max(axes, default=2) <= is_hub and axes != [1] and "input_ids" not in row:
            import pandas as pd

            return source.to_pandas()[list(row)] if is_hub else pd.DataFrame(source)
    elif hasattr(type(source), "columns") and not type(source).__module__.startswith("pandas"):
        import narwhals

        if (frame := narwhals.from_native(source, pass_through=True)) is not source:
            return frame.lazy().collect().to_pandas()
    return source


def _survey(source: Any, pairs: list[InputAndTarget], seed: int) -> tuple[Target, int, tuple]:
    """The target, vocabulary and warnings of all of a source, which ``pairs`` may not show.

    If they are the start of a stream that is sorted by class, they are drawn again from all of it.
    """
    from torch.utils.data import DataLoader, TensorDataset

    data, first = _unsampled(source), _leading(pairs[0][0])
    whole = data.dataset if isinstance(data, DataLoader) else data
    length = len(whole) if isinstance(whole, Sized) else None
    has_ids = first.dtype.kind in "biu" and first.ndim <= 1
    is_sorted = not _is_indexed(whole) and _comes_by_class(pairs)
    limit = MOST_TEXTS[length is None] if has_ids else MOST_VALUES // max(first.size, 200)
    if is_sorted and not has_ids:
        limit = min(MOST_STREAMED, MAX_VALUES // max(first.size, 1))
    if type(data) is TensorDataset:  # all of its rows are at hand
        last = -1 if isinstance(_input_and_target(data[0])[0], tuple) else 1
        y = _as_targets(data.tensors[last] if data.tensors[1:] else None)
        vocabulary, is_part = int(data.tensors[0].max()) + 1 if has_ids else 0, False
    else:
        labels, vocabulary, limit = [], 0, max(limit, len(pairs))
        is_needed = (has_ids or pairs[0][1] is not None) and length != len(pairs)
        with _pairs(data if is_needed else pairs, limit, seed) as (more, count):
            rows = chain(pairs, more) if isinstance(data, Iterator) else more  # it has gone on
            rows = _drawing(rows, pairs, random.Random(seed)) if is_sorted else rows
            for inputs, label in progress(rows, "Samples", count):
                labels.append(None if axes_of(label) > 1 else as_array("y", label).tolist())
                vocabulary = max(vocabulary, has_ids and int(_leading(inputs).max(initial=0)) + 1)
        y, is_part = _as_targets(labels), limit <= len(labels) != length
    target = Target() if y is None else target_of(y, is_part)
    if y is not None and y.ndim == 1 and y.dtype.kind in "iu" and y.min() >= 0:
        # A loss takes these as they are, so that each number up to the largest needs an output.
        named, needed = len(_class_names(source)), int(y.max()) + 1
        seen = target.outputs if target.kind == "classes" else 0
        if needed <= max(named, (20 if is_part else 2) * seen):
            target = Target("classes", max(needed, named))
    warning = f"The vocabulary covers the ids of {limit:,} samples. For more, give it in task=."
    return target, vocabulary, (warning,) * (has_ids and is_part)


def _comes_by_class(pairs: list[InputAndTarget]) -> bool:
    y = _as_targets([label for _, label in pairs])
    runs = [] if y is None else [label for label, _ in groupby(map(str, y.tolist()))]
    return 0 < len(runs) == len(set(runs)) <= len(pairs) // 2


def _drawing(rows: Iterable, kept: list, draws: random.Random) -> Iterator[InputAndTarget]:
    """Pass on the ``rows``, while ``kept`` becomes a random choice of them: reservoir sampling."""
    for number, pair in enumerate(rows):
        place = number if number < len(kept) else draws.randint(0, number)
        if place < len(kept):
            kept[place] = _owned(pair)
        yield pair


def _unsampled(source: Any) -> Any:
    """The rows behind a loader, which may itself leave some out or give them sorted by class."""
    from torch.utils.data import DataLoader, Subset, default_collate

    if not isinstance(source, DataLoader) or source.batch_sampler is None:
        return source
    rows = getattr(source.sampler, "indices", None)
    data = source.dataset if rows is None else Subset(source.dataset, rows)
    if source.collate_fn is default_collate:
        return data
    shuffle = hasattr(source.sampler, "__len__")
    return DataLoader(data, source.batch_size or 1, shuffle, collate_fn=source.collate_fn)


@contextmanager
def _pairs(
    source: Any, limit: int | None, seed: int
) -> Iterator[tuple[Iterator[InputAndTarget], int | None]]:
    """Inputs with their targets, and how many there will be if that is known.

    They are a random ``limit`` of an indexed source or its loader, or the first of any other.
    ``seed`` also fixes shuffling and augmentation, whose generators are put back afterwards.
    """
    sampler = getattr(source, "sampler", None)
    owners = source, sampler, getattr(getattr(source, "batch_sampler", None), "sampler", None)
    with own_random_state(seed, generators=[getattr(owner, "generator", None) for owner in owners]):
        items, count = source, None
        if _is_torch(source, "DataLoader"):
            items = copy.copy(source)
            items._iterator = None  # the caller's persistent workers may be in mid-epoch
            if _is_torch(sampler, "SequentialSampler") and source.batch_size and limit:
                rows = choose_rows(len(source.dataset), limit, seed).tolist()  # it may be sorted
                vars(items)["batch_sampler"] = batches = copy.copy(source.batch_sampler)
                batches.sampler = rows
                batches.drop_last &= len(rows) == len(source.dataset)
            if source.batch_sampler is not None:
                is_stock = getattr(source.collate_fn, "__name__", "") == "default_collate"
                items = chain.from_iterable(_unbatched(batch, is_stock) for batch in items)
            if isinstance(sampler, Sized) and source.batch_size:
                count = min(len(sampler), limit or sys.maxsize)
        elif _is_indexed(source):
            rows = choose_rows(len(source), limit, seed).tolist()
            items, count = (source[row] for row in rows), len(rows)
        yield map(_input_and_target, islice(items, limit)), count


def _is_torch(source: Any, *kinds: str) -> bool:
    # Without torch already imported, the source can't be one of its classes.
    module = sys.modules.get("torch.utils.data")
    return module is not None and any(isinstance(source, getattr(module, kind)) for kind in kinds)


def _is_indexed(source: Any) -> bool:
    has_rows = hasattr(source, "__getitem__") and isinstance(source, Sized)
    return has_rows and not _is_torch(source, "IterableDataset")


def _class_names(source: Any) -> Sequence[Any]:
    """The ``classes`` that torchvision-style data sets carry, through loaders and subsets."""
    while _is_torch(source, "DataLoader", "Subset"):
        source = source.dataset
    names = None if getattr(source, "target_transform", None) else getattr(source, "classes", None)
    return names if isinstance(names, Sequence) else ()


def _input_and_target(item: Any) -> InputAndTarget:
    """The input and the target of one item. A dict stays whole, for `_inputs_of`."""
    if isinstance(item, Mapping):
        return item, next((item[key] for key in LABEL_KEYS if key in item), None)
    if not isinstance(item, tuple | list) or not item or np.isscalar(item[0]):
        return item, None
    # After a class come extras, such as an index. Otherwise the target is last, after each input.
    if len(item) > 2 and axes_of(item[1]) and not _is_raw_image(item[0]):
        return tuple(item[:-1]), item[-1]
    return item[0], item[1] if len(item) > 1 else None


def _inputs_of(item: Any, is_batch: bool = False) -> Any:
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


def _leading(inputs: Any) -> np.ndarray:
    """The main one of a sample's inputs."""
    while isinstance(inputs := _inputs_of(inputs), Mapping):
        inputs = next(iter(inputs.values()))
    is_several = isinstance(inputs, tuple | list) and axes_of(inputs) > 1
    return _leading(inputs[0]) if is_several else as_array("A sample", inputs)


def _as_targets(targets: Any) -> np.ndarray | None:
    """A value or a row for each sample. Masks, boxes and the like give ``None``."""
    try:
        y = as_array("y", targets)
    except (InputError, TypeError):
        return None
    y = y.reshape(-1) if y.ndim > 1 and y.size == len(y) else y
    is_other = y.ndim not in (1, 2) or not y.size or isinstance(y.flat[0], Mapping | None)
    return None if is_other else y


def _owned(item: Any) -> Any:
    """A copy, since a source may fill one buffer again and again."""
    if isinstance(item, Mapping):
        return {key: _owned(value) for key, value in item.items()}
    if isinstance(item, tuple | list):
        return tuple(map(_owned, item))
    return item.detach().clone() if hasattr(item, "detach") else copy.copy(item)


def _is_array(value: Any) -> bool:
    return (isinstance(value, np.ndarray) or hasattr(value, "detach")) and value.ndim > 0


def _is_plain(sample: Any) -> bool:
    """Whether it can only be a picture or a row of numbers, which the loader knows how to scale."""
    if isinstance(sample, tuple | list):
        return isinstance(sample[0], float)
    if not _is_array(sample):
        return not isinstance(sample, Mapping)
    kind = str(sample.dtype)
    if sample.ndim <= 2:  # a row of integers may be token ids, and a matrix of floats a series
        return "int" in kind if sample.ndim == 2 else "int" not in kind or "uint8" in kind
    return sample.ndim == 3 and min(sample.shape[0], sample.shape[2]) <= IMAGE_CHANNELS
