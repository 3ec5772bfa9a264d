"""Right ops in PyTorch, and a backend in which one op is the test's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

from tapelaws.backends import from_ops
from tapelaws.model.backend import Backend


def integers(listed):
    return torch.tensor(np.asarray(listed, np.int64))


def _spatial(name):
    return lambda x, *others, **fields: getattr(F, f"{name}{x.ndim - 2}d")(x, *others, **fields)


def _pool(name):
    return lambda x, kernel, **fields: _spatial(name)(x, kernel, **fields)


def _slice(x, axis, start, stop, step=1):
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, stop, step),)]


def _resize(x, size, mode="nearest", align_corners=False):
    return F.interpolate(x, size, mode=mode, align_corners=align_corners or None)


def _attention(q, k, v, mask=None, *, causal=False, scale=None):
    if mask is not None and causal:  # PyTorch takes one or the other.
        future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(1)
        mask, causal = torch.where(future, -torch.inf, mask), False
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)


def _pad(x, axis, before, after, mode="constant", value=0.0):
    if mode == "constant":
        return F.pad(x, [0, 0] * (x.ndim - 1 - axis % x.ndim) + [before, after], value=value)
    return x.index_select(axis, integers(np.pad(np.arange(x.shape[axis]), (before, after), mode)))


def _cross_entropy(x, targets, ignore_index=None, **options):
    ignored = -1 if ignore_index is None else ignore_index
    return F.cross_entropy(x, integers(targets), ignore_index=ignored, **options)


def _rope(x, cos, sin, interleaved=False):
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.tensor_split(2, -1)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if interleaved else -2).flatten(-2)


NEIGHBOURS = {
    "leaf": lambda array: torch.tensor(array, requires_grad=True),
    "constant": torch.tensor,
    "add": torch.add,
    "mul": torch.mul,
    "sum": lambda x, axes, keepdims: x.sum(axes, keepdim=keepdims) if len(axes) else x.clone(),
    "transpose": lambda x, axes: x.permute(tuple(axes)),
    "broadcast_to": lambda x, shape: x.broadcast_to(tuple(shape)),
    "slice": _slice,
    "concat": lambda *parts, axis: torch.cat(parts, axis),
    "reshape": lambda x, shape: x.reshape(tuple(shape)),
}
RIGHT = {
    **NEIGHBOURS,
    "attention": _attention,
    "avg_pool": _pool("avg_pool"),
    "batch_norm": lambda x, w, b, eps=1e-5: torch.batch_norm(x, w, b, None, None, True, 0.0, eps, True),
    "conv": _spatial("conv"),
    "conv_transpose": _spatial("conv_transpose"),
    "cross_entropy": _cross_entropy,
    "cumsum": lambda x, axis: x.cumsum(axis),
    "elu": F.elu,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "group_norm": lambda x, w, b, groups, eps=1e-5: torch.group_norm(x, groups, w, b, eps),
    "huber_loss": F.huber_loss,
    "index_select": lambda x, axis, indices: x.index_select(axis, integers(indices)),
    "max_pool": _pool("max_pool"),
    "pad": _pad,
    "resize": _resize,
    "rope": _rope,
    "softmax": lambda x: x.softmax(-1),
    "softplus": lambda x: F.softplus(x, threshold=40),  # From there on it is x, even in float64.
    "sort": lambda x, axis, descending=False: x.sort(dim=axis, descending=descending, stable=True).values,
    "tril": torch.tril,
}


def _read(tensors):
    return [t if t is None else t.clone().numpy(force=True) for t in tensors]


def _pulled_back(outputs, leaves, cotangents, create_graph=False):
    pairs = [(y, g) for y, g in zip(outputs, cotangents, strict=True) if y is not None and y.requires_grad]
    if not pairs or not leaves:
        return [None] * len(leaves)
    ys, gs = [y for y, _ in pairs], [torch.tensor(g) for _, g in pairs]
    return torch.autograd.grad(ys, leaves, gs, create_graph=create_graph, allow_unused=True)


def gradients(forward, leaves, cotangents):
    outputs = forward(*leaves)
    return _read(outputs), _read(_pulled_back(outputs, leaves, cotangents))


def jvp(forward, leaves, tangents):
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(x, torch.tensor(t)) for x, t in zip(leaves, tangents, strict=True)]
        y, tangent = forward_ad.unpack_dual(forward(*duals))
    return _read([torch.zeros_like(y) if tangent is None else tangent])[0]


def hvp(forward, leaves, cotangent, tangents):
    grads = _pulled_back([forward(*leaves)], leaves, [cotangent], create_graph=True)
    return _read(_pulled_back(grads, leaves, tangents))


def backend_for(law: str, name: str, function: Callable[..., Any]) -> Backend:
    mode, op = law.split(".")
    return from_ops(
        name,
        {**NEIGHBOURS, op: function},
        gradients,
        dtypes=("float32", "float64"),
        features=("seed", "loss_options") if op == "cross_entropy" else ("seed",),
        jvp=jvp if mode == "jvp" else None,
        hvp=hvp if mode == "hvp" else None,
    )
