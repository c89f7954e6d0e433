"""What is known of torch's operations: the kind of step that each is, and its multiply-adds."""

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from entanglement.common import InputError
from nasprobe.networks.graph import Step

# The place of the left factor among the arguments.
MATRIX_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "_sparse_mm_reduce_impl", "_grouped_mm"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_sparse_addmm"), 1),
}
LOOK_UPS = ("embedding", "_embedding_bag", "_embedding_bag_forward_only")
GATHERS = ("index", "index_select")
SCATTERS = ("scatter_add", "scatter_reduce", "index_add")
ATTENTIONS = ("_scaled_dot_product", "flex_attention")
SUMS = ("add", "sub", "rsub")
BLENDS = ("where", "lerp", "addcmul")  # sums, if their third operand is fixed
MAXIMA = ("amax", "max", "amin", "min", "maximum", "minimum")
COPIES = ("clone", "_to_copy", "copy")
# Elementwise, though torch does not tag them so.
UNTAGGED = ("hardswish", "mish", "log_sigmoid_forward", "_prelu_kernel", "rrelu_with_noise")
# What a GPU's libraries run in place of an operation of the CPU's.
CPU_NAMES = {
    "cudnn_batch_norm": "native_batch_norm",
    "miopen_batch_norm": "native_batch_norm",
    "cudnn_grid_sampler": "grid_sampler_2d",
} | {
    f"_scaled_dot_product_{kernel}_attention": "_scaled_dot_product_flash_attention_for_cpu"
    for kernel in ("flash", "efficient", "cudnn")
}
QUANTISED = (
    "The model is quantised, so it has no weights that can be initialised. Give the float model "
    "that it was made from: quantisation changes neither the score nor the multiply-adds."
)


class EagerMode(TorchDispatchMode):
    """A mode that is handed every operation, higher-order ones too, and compiles nothing."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds


class Operation(NamedTuple):
    name: str
    step: Step = Step.OTHER
    """What it is unless its arguments make it something else."""
    is_view: bool = False
    is_in_place: bool = False


@functools.cache
def described(op: Any) -> Operation:
    if "quantized" in op.namespace:
        raise InputError(QUANTISED)
    if not hasattr(op, "overloadpacket"):  # one of higher order, as flex_attention is
        return Operation(op.name())
    spelt = op.overloadpacket.__name__
    name = CPU_NAMES.get(spelt, spelt.rstrip("_"))
    is_norm = name.endswith(("_norm", "softmax")) or "batch_norm" in name
    if name in COPIES or (is_norm and "linalg" not in name):
        step = Step.SAME
    elif name in UNTAGGED or torch.Tag.pointwise in op.tags:
        step = Step.ELEMENTWISE
    elif name == "_trilinear":
        step = Step.PRODUCT
    else:
        step = Step.MAXIMUM if "max_pool" in name or name in MAXIMA else Step.OTHER
    is_view = (op.is_view and name != "lift_fresh") or name.startswith(("_unsafe_view", "unsafe_"))
    is_view |= spelt == "as_strided_"  # with which global pooling keeps the channels last
    return Operation(name, step, is_view, spelt.endswith("_"))


def multiply_adds(name: str, args: tuple, result: Tensor) -> int:
    """For the whole batch, in real numbers. A sparse factor counts by its non-zeros."""
    if name in MATRIX_PRODUCTS:
        left, right = args[MATRIX_PRODUCTS[name] :][:2]
        if right.layout is torch.strided:
            count = stored(left) * (right.shape[-1] if right.ndim > 1 else 1)
        else:
            count = stored(right) * left.shape[:-1].numel()
    elif name == "convolution":
        inputs, weight, is_transposed = args[0], args[1], args[6]
        count = (inputs if is_transposed else result).numel() * weight.shape[1:].numel()
    elif name.startswith(ATTENTIONS):
        query, key, value = args[:3]
        count = query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    elif name.startswith("_fft"):
        # Half a complex product for each value at each halving; a real signal needs half of that.
        signal = result if name == "_fft_c2r" else args[0]
        halvings = math.log2(math.prod(signal.shape[axis] for axis in args[1]))
        return len(signal) * round(signal[0].numel() * halvings * (1 + signal.is_complex()))
    else:
        return 0
    return count * (4 if result.is_complex() else 1)


def slides_by_one(name: str, args: tuple) -> bool:
    """Whether it pools, or filters by a positive kernel, over windows that are one apart."""
    if name == "convolution":
        window, stride = args[1].shape[2:], args[3]
        return math.prod(window) > 1 == math.prod(stride) and bool((args[1].real > 0).all())
    if not name.startswith(("avg_pool", "max_pool")):
        return False
    window, stride = args[1], args[2] if args[2:] and args[2] else args[1]
    return math.prod(window) > 1 == math.prod(stride)


def ignores_its_input(name: str, args: tuple, constants: list[Tensor]) -> bool:
    """``constants`` are its operands that come from neither the input nor a parameter."""
    if name == "mul":
        is_zero = type(args[1]) in (int, float) and args[1] == 0
        return is_zero or any(stored(c) == c.numel() and not c.bool().any() for c in constants)
    return name in ("zero", "lift_fresh") or name.startswith("new_") or name.endswith("_like")


def spans_positions(name: str, args: tuple, samples: int) -> bool:
    """Whether it is a norm whose statistics are over several positions of one sample."""
    if name == "native_layer_norm":
        return len(args[1]) > 1
    return name == "native_group_norm" or ("batch_norm" in name and len(args[0]) == 1 < samples)


def stored(tensor: Tensor) -> int:
    return tensor.numel() if tensor.layout is torch.strided else tensor._nnz()
