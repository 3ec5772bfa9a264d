"""Products, convolutions, pools, norms, attention and losses."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tapelaws import ops
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.elementwise import plus_scaled, scaled
from tapelaws.pytorch.aten.rules import reads

MEAN = 1
"""ATen's number for that reduction of a loss."""


@reads("mm", "bmm", "mv", "dot", "vdot")
def _product(a: Tensor, b: Tensor, out_dtype: object = None) -> Any:
    return a @ b if b.ndim > 1 else ((a if a.ndim > 1 else a[None]) @ b[:, None]).reshape(a.shape[:-1])


@reads("addmm", "baddbmm", "addmv")
def _(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    """With a beta of 0 the bias is not read, so it may hold anything."""
    product = scaled(_product(a, b), alpha)
    return plus_scaled(product, bias, beta) if beta else product


def _for_each(axes: int, **fields: Sequence[int]) -> dict[str, Sequence[int]]:
    """One entry stands for all axes, and none for the default."""
    return {name: list(one) * (axes // len(one)) for name, one in fields.items() if one}


def _batched(x: Tensor) -> Tensor:
    return x if x.ndim == 4 else x[None]


@reads("convolution")
def _(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Any:
    fields = _for_each(x.ndim - 2, stride=stride, padding=padding, dilation=dilation)
    if is_transposed:
        fields |= _for_each(x.ndim - 2, output_padding=output_padding)
    return (ops.conv_transpose if is_transposed else ops.conv)(x, weight, bias, groups=groups, **fields)


@reads("max_pool2d_with_indices")
def _(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (),
    dilation: Sequence[int] = (),
    ceil_mode: bool = False,
) -> Tensor:
    fields = _for_each(2, kernel=kernel, stride=stride, padding=padding, dilation=dilation)
    return _batched(x).max_pool(ceil_mode=ceil_mode, **fields)


@reads("avg_pool2d")
def _(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    if divisor_override:
        raise NotImplementedError("divisor_override")
    fields = _for_each(2, kernel=kernel, stride=stride, padding=padding)
    return _batched(x).avg_pool(ceil_mode=ceil_mode, count_include_pad=count_include_pad, **fields)


@reads("upsample_bilinear2d")
def _(x: Tensor, size: Sequence[int], align_corners: bool, *factors: float | None) -> Any:
    if not align_corners and any(
        f and f * n != m for f, n, m in zip(factors, x.shape[2:], size, strict=False)
    ):
        raise NotImplementedError("a scale_factor that gives no whole size")
    return x.resize(size, "bilinear", align_corners)


def _affine(x: Tensor, count: int, weight: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    pairs = ((weight, 1), (bias, 0))
    return [x.new_full([count], absent) if one is None else one.reshape(count) for one, absent in pairs]


def _as_rows(x: Tensor, normalized: Sequence[int]) -> Tensor:
    return x.reshape((prod(x.shape[: x.ndim - len(normalized)]), prod(normalized)))


@reads("native_layer_norm")
def _(x: Tensor, normalized: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    return _as_rows(x, normalized).layer_norm(*_affine(x, prod(normalized), weight, bias), eps=eps)


@reads("_fused_rms_norm")
def _(x: Tensor, normalized: Sequence[int], weight: Tensor | None, eps: float | None) -> Tensor:
    eps = (2.0**-52 if x.dtype == "float64" else 2.0**-23) if eps is None else eps
    return _as_rows(x, normalized).rms_norm(_affine(x, prod(normalized), weight, None)[0], eps=eps)


@reads("native_group_norm")
def _(x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes_and_eps: Any) -> Tensor:
    *_, groups, eps = sizes_and_eps
    return x.group_norm(*_affine(x, x.shape[1], weight, bias), groups=groups, eps=eps)


@reads("native_batch_norm", "_native_batch_norm_legit.default", "cudnn_batch_norm", "miopen_batch_norm")
def _(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    is_training: bool,
    momentum: float,
    eps: float,
) -> Any:
    weight, bias = _affine(x, x.shape[1], weight, bias)
    if is_training:
        return x.batch_norm(weight, bias, eps=eps)
    # x s + (b - mean s), whose errors take in those of (x - mean) s + b.
    scale, shape = weight * (variance + eps).rsqrt(), (x.shape[1], *[1] * (x.ndim - 2))
    return x * scale.reshape(shape) + (bias - mean * scale).reshape(shape)


def _attention(*operands: Tensor | None, dropout: float, causal: bool, scale: float | None) -> Any:
    if dropout:
        raise NotImplementedError("dropout, which is random")
    return ops.attention(*operands, causal=causal, scale=scale)


@reads("_scaled_dot_product_flash_attention", "_scaled_dot_product_flash_attention_for_cpu")
def _(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0,
    causal: bool = False,
    *_: bool,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    return _attention(q, k, v, attn_mask, dropout=dropout, causal=causal, scale=scale)


@reads("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def _(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    saves_logsumexp: bool,
    dropout: float = 0,
    causal: bool = False,
    *_: bool,
    scale: float | None = None,
) -> Any:
    return _attention(q, k, v, mask, dropout=dropout, causal=causal, scale=scale)


@reads("mse_loss")
def _(a: Tensor, b: Tensor, reduction: int = MEAN) -> Any:
    return a.mse_loss(b) if reduction == MEAN and a.shape == b.shape else NotImplemented


@reads("huber_loss")
def _(a: Tensor, b: Tensor, reduction: int = MEAN, delta: float = 1) -> Any:
    return a.huber_loss(b, delta) if reduction == MEAN and a.shape == b.shape else NotImplemented


@reads("binary_cross_entropy_with_logits")
def _(
    x: Tensor,
    targets: Tensor,
    weight: Tensor | None = None,
    of_ones: Tensor | None = None,
    reduction: int = MEAN,
) -> Any:
    if weight is None and of_ones is None and reduction == MEAN:
        return x.bce_with_logits(targets)
    # Whatever cancels in PyTorch's value or in its gradient cancels here too.
    of_a_one = x.softplus() - x
    terms = (1 - targets) * x + (
        of_a_one if of_ones is None else (of_ones * targets + 1 - targets) * of_a_one
    )
    terms = terms if weight is None else terms * weight
    return terms.mean() if reduction == MEAN else terms.sum() if reduction else terms
