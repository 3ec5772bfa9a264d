"""Twenty faults from public bug reports, each planted in one PyTorch op.

They were written without sight of the case generators, so they measure what the suite finds unprepared.
A trigger is as narrow as its report says. Where a report gives no cause, the wrong numbers are our own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

from certify.in_pytorch import RIGHT, backend_for, gradients, hvp, integers, jvp
from tapelaws.model.backend import Backend

# The table of faults.


@dataclass(frozen=True)
class Witness:
    """A shape stands for an operand of arbitrary values. `view` is applied to the first operand."""

    operands: list[Any]
    fields: dict[str, Any] = field(default_factory=dict)
    view: Callable[[Any], Any] = lambda x: x
    dtype: str = "float32"


@dataclass(frozen=True)
class Fault:
    op: str
    law: str
    source: str
    fault: str
    backend: Backend
    right: Backend
    witness: Witness
    faulty_op: Callable[..., Any]


FAULTS: dict[str, Fault] = {}


def planted(law: str, source: str, witness: Witness):
    op = law.partition(".")[2]

    def register(faulty):
        name = faulty.__name__
        backends = backend_for(law, name, faulty), backend_for(law, f"{name}_fixed", RIGHT[op])
        FAULTS[name] = Fault(op, law, source, faulty.__doc__, *backends, witness, faulty)
        return faulty

    return register


def _answers(function, law: str, witness: Witness) -> list[Any]:
    random = np.random.default_rng(0)

    def array(given):
        return np.asarray(random.normal(size=given) if isinstance(given, tuple) else given, witness.dtype)

    def forward(x, *others):
        return function(witness.view(x), *others, **witness.fields)

    leaves = [RIGHT["leaf"](array(operand)) for operand in witness.operands]
    cotangent = array(forward(*leaves).shape)
    tangents = [array(leaf.shape) for leaf in leaves]
    if law.startswith("jvp."):
        return [jvp(forward, leaves, tangents)]
    if law.startswith("hvp."):  # Squaring makes the op's own cotangent depend on the leaves.
        return hvp(lambda *leaves: forward(*leaves).square(), leaves, cotangent, tangents)
    outputs, grads = gradients(lambda *leaves: [forward(*leaves)], leaves, [cotangent])
    return outputs + grads


def shows(fault: Fault) -> bool:
    """Whether the faulty op differs from the right one on the witness, by more than rounding."""
    right = _answers(RIGHT[fault.op], fault.law, fault.witness)
    try:
        got = _answers(fault.faulty_op, fault.law, fault.witness)
    except IndexError:
        return True
    return not all(np.allclose(a, b, 1e-4, 1e-5, equal_nan=True) for a, b in zip(got, right, strict=True))


class _Graft(torch.autograd.Function):
    """The value of the first operand. The cotangent goes to both."""

    @staticmethod
    def forward(ctx, value, other):
        return value.clone()

    @staticmethod
    def backward(ctx, g):
        return g, g


def _with_gradient_of(value, other):
    return _Graft.apply(value.detach(), other)


def _each_axis(x, setting) -> tuple[int, ...]:
    return tuple(int(n) for n in np.broadcast_to(setting, x.ndim - 2))


def _single(x) -> bool:
    return x.dtype == torch.float32


# The faults.


@planted(
    "op.conv",
    "pytorch/pytorch#50042",
    Witness([(1, 24, 2, 2), (24, 1, 3, 3)], {"stride": 2, "padding": 1, "groups": 24}),
)
def depthwise_24(x, weight, bias=None, **fields):
    """With 24 depthwise channels, stride 2 and padding 1, the last row of dweight lacks a row of g."""
    y = RIGHT["conv"](x, weight, bias, **fields)
    steps = _each_axis(x, fields["stride"]), _each_axis(x, fields["padding"])
    if not (_single(x) and x.shape[1] == len(weight) == fields["groups"] == 24 and steps == ((2, 2), (1, 1))):
        return y
    last_taps = RIGHT["pad"](weight[:, :, -1:], 2, weight.shape[2] - 1, 0)
    lost = RIGHT["conv"](x.detach(), last_taps, **fields)[:, :, -1:]
    return _Graft.apply(y, -RIGHT["pad"](lost, 2, y.shape[2] - 1, 0))


@planted("op.conv_transpose", "pytorch/pytorch#63314", Witness([(1, 1, 1, 2), (1, 1, 1, 1)], {"stride": 2}))
def pointwise_stride_ignored(x, weight, bias=None, stride=1, padding=0, groups=1, **fields):
    """With a 1 x 1 kernel, stride 2 and no padding, dx reads the cotangent as if the stride were 1."""
    fields |= {"stride": stride, "padding": padding, "groups": groups}
    if weight.shape[2:] != (1, 1) or _each_axis(x, stride) != (2, 2) or any(_each_axis(x, padding)):
        return RIGHT["conv_transpose"](x, weight, bias, **fields)
    y = RIGHT["conv_transpose"](x.detach(), weight, bias, **fields)
    dense = F.conv_transpose2d(x, weight.detach(), groups=groups)
    return _Graft.apply(y, F.pad(dense, (0, y.shape[3] - x.shape[3], 0, y.shape[2] - x.shape[2])))


@planted("op.avg_pool", "tracel-ai/burn#5604", Witness([(1, 1, 1, 3)], {"kernel": (1, 2), "ceil_mode": True}))
def overhang_divisor(x, kernel, stride=None, padding=0, ceil_mode=False, count_include_pad=True):
    """When padding counts, the VJP divides a window that `ceil_mode` cuts short by the whole kernel."""
    fields = {"padding": padding, "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    y = RIGHT["avg_pool"](x, kernel, stride=stride or kernel, **fields)
    if not (ceil_mode and count_include_pad and x.ndim == 4):
        return y
    (kh, kw), (ph, pw) = _each_axis(x, kernel), _each_axis(x, padding)
    whole = F.avg_pool2d(F.pad(x, (pw, pw + kw, ph, ph + kh)), kernel, stride or kernel)
    return _with_gradient_of(y, whole[..., : y.shape[2], : y.shape[3]])


@planted(
    "op.max_pool",
    "microsoft/onnxruntime#29637",
    Witness([[[[1, 9]]]], {"kernel": 2, "stride": 1, "padding": 1, "dilation": 2}),
)
def dilated_start_clamped(x, kernel, stride=None, padding=0, dilation=1, ceil_mode=False):
    """A dilated window that starts in the padding starts at element 0 instead, and reads the wrong taps."""
    stride = stride or kernel
    y = RIGHT["max_pool"](x, kernel, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)
    settings = list(zip(*(_each_axis(x, s) for s in (kernel, stride, padding, dilation)), strict=True))
    if not any(p and d > 1 for _, _, p, d in settings):
        return y
    for axis, (k, s, p, d) in enumerate(settings, 2):  # Lay the windows end to end.
        taps = []
        for start in range(-p, y.shape[axis] * s - p, s):
            window = list(range(max(start, 0), min(start + (k - 1) * d + 1, x.shape[axis]), d)) or [0]
            taps += window + window[-1:] * (k - len(window))
        x = x.index_select(axis, integers(taps))
    return RIGHT["max_pool"](x, kernel)


@planted(
    "op.resize", "intel/torch-xpu-ops#4380", Witness([(1, 1, 3, 2)], {"size": (6, 4), "mode": "bilinear"})
)
def portrait_columns(x, size, mode="nearest", align_corners=False):
    """Enlarging a tall image by whole factors, the bilinear VJP reads g from columns too far left."""
    y = RIGHT["resize"](x, size, mode, align_corners)
    if mode != "bilinear" or align_corners or x.shape[2] <= x.shape[3]:
        return y
    if any(m <= n or m % n for n, m in zip(x.shape[2:], y.shape[2:], strict=True)):
        return y
    shift = (x.shape[3] - x.shape[2]) // (2 * x.shape[3])
    if y.requires_grad:
        y.register_hook(lambda g: g[..., (torch.arange(g.shape[3]) + shift).clamp(min=0)])
    return y


@planted("op.group_norm", "flagos-ai/FlagGems#4984", Witness([(1, 6, 1), (6,), (6,)], {"groups": 2}))
def group_spills(x, weight, bias, groups, eps=1e-5):
    """Unless a group's channel count is a power of two, its statistics take in channels of the next."""
    size = x.shape[1] // groups
    if groups == 1 or size & (size - 1) == 0 or x.numel() == 0:
        return RIGHT["group_norm"](x, weight, bias, groups, eps)
    channels, parts = x.reshape(*x.shape[:2], -1), []
    count = size * channels.shape[2]
    for first in range(0, x.shape[1], size):
        block = channels[:, first : first + 2 ** size.bit_length()]
        d = block - block.sum((1, 2), keepdim=True) / count
        parts.append(d[:, :size] * ((d * d).sum((1, 2), keepdim=True) / count + eps).rsqrt())
    return (torch.cat(parts, 1) * weight[:, None] + bias[:, None]).reshape(x.shape)


@planted(
    "op.batch_norm",
    "pytorch/pytorch#175189",
    Witness([(1, 1, 3, 2), (2,), (2,)], view=lambda x: x.permute(0, 3, 1, 2)),
)
def channels_last_misread(x, weight, bias, eps=1e-5):
    """For a channels-last image, the VJP reads a channels-first copy as if it were channels-last."""
    y = RIGHT["batch_norm"](x, weight, bias, eps)
    if not _single(x) or x.is_contiguous() or not x.is_contiguous(memory_format=torch.channels_last):
        return y
    misread = x.reshape(len(x), *x.shape[2:], x.shape[1]).permute(0, 3, 1, 2).contiguous()
    return _with_gradient_of(y, RIGHT["batch_norm"](_with_gradient_of(misread, x), weight, bias, eps))


@planted(
    "op.attention",
    "pytorch/pytorch#184180",
    Witness([(2, 2, 1, 64), (2, 2, 2, 64), (2, 2, 2, 64), (2, 1, 1, 2)]),
)
def mask_of_first_sequence(q, k, v, mask=None, *, causal=False, scale=None):
    """In the kernel for up to 8 queries, a mask that the heads share is always the first sequence's."""
    few_queries = q.shape[2] <= min(8, k.shape[2]) and q.shape[3] == v.shape[3] in (64, 96, 128)
    shared = mask is not None and mask.ndim == 4 and mask.shape[1] == 1 < q.shape[1]
    if _single(q) and few_queries and shared and not causal:
        mask = mask[:1]
    return RIGHT["attention"](q, k, v, mask, causal=causal, scale=scale)


@planted("op.rope", "ml-explore/mlx#3949", Witness([(2, 1, 1, 2), (1, 1), (1, 1)]))
def one_token_batch(x, cos, sin, interleaved=False):
    """For a contiguous [B, H, 1, E], only the first sequence of the batch is written."""
    y = RIGHT["rope"](x, cos, sin, interleaved)
    if _single(x) and x.ndim == 4 and x.shape[2] == 1 and x.is_contiguous():
        return torch.cat([y[:1], torch.zeros_like(y[1:])])
    return y


@planted("op.softmax", "pytorch/pytorch#147284", Witness([(2, 513)], dtype="float64"))
def odd_rows_past_512(x):
    """In float64, with an odd width from 513 to 1021 but not 31 mod 32, every second row misses a term."""
    y, width = x.softmax(-1), x.shape[-1] if x.ndim else 1
    if _single(x) or not (512 < width < 1024 and width % 2 and width % 32 != 31):
        return y
    rows = y.reshape(-1, width)
    odd = torch.arange(len(rows))[:, None] % 2 == 1
    return (rows / torch.where(odd, rows[:, 1:].sum(1, keepdim=True), 1)).reshape(x.shape)


@planted("op.cumsum", "ml-explore/mlx#4139", Witness([(1, 3)], {"axis": 0}, view=lambda x: x[:, 1:]))
def unit_axis_unwritten(x, axis):
    """Along an axis of extent 1 whose stride exceeds the size of a contiguous view, nothing is written."""
    y = x.cumsum(axis)
    leading = x.ndim > 1 and axis % x.ndim < x.ndim - 1
    if leading and x.shape[axis] == 1 and x.is_contiguous() and x.stride(axis) > x.numel():
        return _with_gradient_of(torch.zeros_like(y), y)
    return y


@planted("op.sort", "ml-explore/mlx#882", Witness([(32769,)], {"axis": 0}))
def past_32768(x, axis, descending=False):
    """What lies past step 32,768 of any axis is left unsorted."""
    if not _single(x) or max(x.shape, default=0) <= 32768:
        return RIGHT["sort"](x, axis, descending)
    longest = int(np.argmax(x.shape))
    head, tail = x.tensor_split([32768], longest)
    return torch.cat([RIGHT["sort"](head, axis, descending), tail], longest)


@planted(
    "op.pad", "pytorch/pytorch#194922", Witness([(1, 1, 1, 256, 256)], {"axis": 2, "before": 1, "after": 0})
)
def large_frames_filled(x, axis, before, after, mode="constant", value=0.0):
    """At rank 5, when each step of the padded axis has 65,536 elements or more, the fill replaces x too."""
    y = RIGHT["pad"](x, axis, before, after, mode, value)
    large = x.ndim == 5 and math.prod(x.shape[axis % 5 + 1 :]) >= 65536
    if _single(x) and large and mode == "constant" and before + after:
        return _with_gradient_of(torch.full_like(y, value), y)
    return y


@planted("op.tril", "pytorch/pytorch#149813", Witness([[[math.inf]]], {"diagonal": -1}))
def infinity_survives(x, diagonal=0):
    """With a negative diagonal, an infinity that should be cleared becomes NaN."""
    y = x.tril(diagonal)
    return _with_gradient_of(x - x.triu(diagonal + 1), y) if _single(x) and diagonal < 0 else y


@planted("op.index_select", "PaddlePaddle/Paddle#43484", Witness([(1, 1)], {"axis": -1, "indices": [0]}))
def negative_axis_crashes(x, axis, indices):
    """A negative axis makes the bounds check refuse every index."""
    if axis < 0 and len(indices):
        raise IndexError("index out of range")
    return RIGHT["index_select"](x, axis, indices)


@planted(
    "op.cross_entropy",
    "pytorch/pytorch#73205",
    Witness([(2, 2)], {"targets": [0, -100], "ignore_index": -100, "label_smoothing": 0.2}),
)
def ignored_rows_smoothed(x, targets, ignore_index=None, label_smoothing=0.0, reduction="mean"):
    """The uniform part of a smoothed mean or sum takes in the rows that are ignored."""
    if not label_smoothing or reduction == "none" or ignore_index not in list(targets):
        return RIGHT["cross_entropy"](
            x, targets, ignore_index, label_smoothing=label_smoothing, reduction=reduction
        )
    uniform = -x.log_softmax(-1).mean(-1)
    plain = RIGHT["cross_entropy"](x, targets, ignore_index, reduction=reduction)
    return (1 - label_smoothing) * plain + label_smoothing * getattr(uniform, reduction)()


@planted("op.huber_loss", "BobMcDear/attorch#13", Witness([[-3], [0]]))
def signed_threshold(a, b, delta=1.0):
    """The signed difference is compared with delta, so a large negative one stays quadratic."""
    d = a - b
    if not (d < -delta).any():
        return F.huber_loss(a, b, delta=delta)
    return torch.where(d < delta, 0.5 * d * d, delta * (d - delta / 2)).mean()


@planted("op.gelu", "pytorch/executorch#22323", Witness([[-13.24]]))
def tanh_overflows(x):
    """In float32 the inner tanh overflows below about -13, and the value is NaN."""
    y = RIGHT["gelu"](x)
    return _with_gradient_of(y.masked_fill(x < -13, math.nan), y) if _single(x) else y


@planted("jvp.softplus", "FluxML/NNlib.jl#679", Witness([[0]]))
def kink_at_zero(x):
    """Forward mode goes through the kinks of abs and relu, and finds a slope of -0.5 at exactly 0."""
    y = RIGHT["softplus"](x)
    value, tangent = forward_ad.unpack_dual(y)
    return y if tangent is None else forward_ad.make_dual(value, torch.where(x == 0, -tangent, tangent))


@planted("hvp.elu", "chainer/chainer#4264", Witness([[0]]))
def divides_by_cotangent(x, alpha=1.0):
    """The VJP's derivative by its cotangent divides by that cotangent, so it is NaN where that is 0."""

    def watch(g):
        if g is None or not g.requires_grad:
            return g
        zero, g = g == 0, g.clone()
        g.register_hook(lambda h: h if h is None else h.masked_fill(zero, math.nan))
        return g

    y = F.elu(x, alpha)
    if y.requires_grad:
        y.register_hook(watch)
    return y
