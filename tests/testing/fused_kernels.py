"""Fused kernels with hand-written backward passes, their specs, and the faults that can be planted in them.

A kernel's last argument is its style: `once`, which works in float32 and rounds only its results; another
right style, which rounds where Liger or FlashAttention does; or the name of a fault, planted in `once`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch.autograd import Function

EPS, BLOCK, IGNORED = 1e-6, 64, -100
LOG2_E = 1.4426950408889634


def through(x, dtype, if_so=True):
    """Written to memory in that dtype, and read back."""
    return x.to(dtype).float() if if_so else x


def truncated(x, dtype):
    nearest = x.to(dtype)
    return torch.where(nearest.float().abs() > x.abs(), nearest.nextafter(nearest * 0), nearest)


def summed_in(dtype, terms):
    total = torch.zeros_like(terms[0])
    for term in terms:
        total = through(total + term, dtype)
    return total


def rms_norm(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight


class RMSNorm(Function):
    @staticmethod
    def forward(ctx, x, weight, style):
        dtype, width = x.dtype, x.shape[-1]
        x, weight = x.float(), weight.float()
        squares = x.square()
        if style == "tail_dropped":
            squares = squares[:, : width - width % BLOCK]
        if style == "squares_summed_in_16":
            total = summed_in(dtype, [part.sum(-1, keepdim=True) for part in squares.split(8, -1)])
        else:
            total = squares.sum(-1, keepdim=True)
        mean = total / (width - 1 if style == "n_minus_1" else width)
        scale = (mean.sqrt() + EPS).reciprocal() if style == "eps_outside_root" else (mean + EPS).rsqrt()
        ctx.kept = x * scale, weight, scale, style
        y = through(x * scale, dtype, style == "liger") * weight
        return truncated(y, dtype) if style == "truncates" else y.to(dtype)

    @staticmethod
    def backward(ctx, g):
        normed, weight, scale, style = ctx.kept
        dtype, g = g.dtype, g.float()
        weighted = through(g * weight, dtype, style == "liger")
        projection = normed * (weighted * normed).mean(-1, keepdim=True)
        dx = scale * (weighted if style == "dx_lacks_projection" else weighted - projection)
        shares = g * through(normed, dtype, style == "liger")
        if style == "dw_lacks_row":
            shares = shares[:-1]
        dw = summed_in(dtype, shares) if style == "dw_summed_in_16" else shares.sum(0)
        return dx.to(dtype), dw.to(dtype), None


def swiglu(gate, up):
    return gate * gate.sigmoid() * up


class SwiGLU(Function):
    @staticmethod
    def forward(ctx, gate, up, style):
        dtype, gate, up = gate.dtype, gate.float(), up.float()
        sigmoid = (gate.clamp(-8, 8) if style == "sigmoid_clamped" else gate).sigmoid()
        ctx.kept = gate, up, sigmoid, style
        y = through(gate * sigmoid, dtype, style == "liger") * up
        return truncated(y, dtype) if style == "truncates" else y.to(dtype)

    @staticmethod
    def backward(ctx, g):
        gate, up, sigmoid, style = ctx.kept
        slope = sigmoid if style == "slope_lacks_term" else sigmoid * (1 + gate * (1 - sigmoid))
        return (g.float() * up * slope).to(g.dtype), (g.float() * gate * sigmoid).to(g.dtype), None


def angles(x, frequencies):
    return torch.outer(torch.arange(x.shape[-2], device=x.device).to(frequencies), frequencies)


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def rope(x, frequencies):
    turned = angles(x, frequencies)
    return rotated(x, turned.cos().to(x.dtype), turned.sin().to(x.dtype))


class Rope(Function):
    @staticmethod
    def forward(ctx, x, frequencies, style):
        turned = through(angles(x, frequencies), x.dtype, style == "angle_in_16")
        cos, sin = (through(table, x.dtype, style == "liger") for table in (turned.cos(), turned.sin()))
        ctx.kept = cos, sin if style == "backward_sign" else -sin
        return rotated(x.float(), cos, sin).to(x.dtype)

    @staticmethod
    def backward(ctx, g):
        return rotated(g.float(), *ctx.kept).to(g.dtype), None, None


def attention(q, k, v):
    is_future = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device).triu(1)
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return scores.masked_fill(is_future, -torch.inf).softmax(-1) @ v


def blocks_of_scores(q, k, dtype, style, dot):
    length, scale = q.shape[-2], q.shape[-1] ** -0.5
    last_block, places = length - length % BLOCK, torch.arange(length, device=q.device)
    reach = places + (style == "mask_off_by_one")
    if style == "mask_leaks_at_last_block":
        reach = reach + (places == last_block - 1)
    for start in range(0, (last_block or length) if style == "tail_dropped" else length, BLOCK):
        keys = slice(start, start + BLOCK)
        if style == "prescaled":
            scores = dot(through(q * (scale * LOG2_E), dtype), k[:, keys].mT) / LOG2_E
        else:
            scores = dot(q, k[:, keys].mT) * scale
        yield keys, scores.masked_fill(places[keys] > reach[:, None], -torch.inf)


class Attention(Function):
    """`flash` rounds the weights, their gradient and the saved output, and `prescaled` a scaled q too."""

    @staticmethod
    def forward(ctx, q, k, v, style, dot=torch.matmul):
        dtype, is_flash = q.dtype, style in ("flash", "prescaled")
        q, k, v = q.float(), k.float(), v.float()
        most, total, y = q.new_full((*q.shape[:-1], 1), -torch.inf), 0, 0
        for keys, scores in blocks_of_scores(q, k, dtype, style, dot):
            before, most = most, torch.maximum(most, scores.amax(-1, keepdim=True))
            weights, fade = (scores - most).exp(), (before - most).exp()
            total = fade * total + weights.sum(-1, keepdim=True)
            y = (y if style == "no_rescale" else fade * y) + dot(
                through(weights, dtype, is_flash), v[:, keys]
            )
            y = through(y, dtype, style == "output_summed_in_16")
        y, logsumexp = y / total, through(most + total.log(), dtype, style == "lse_in_16")
        ctx.kept = q, k, v, through(y, dtype, is_flash), logsumexp, style, is_flash, dot
        return y.to(dtype)

    @staticmethod
    def backward(ctx, g):
        q, k, v, y, logsumexp, style, is_flash, dot = ctx.kept
        dtype, g, width = g.dtype, g.float(), q.shape[-1]
        dq, dk, dv = map(torch.zeros_like, (q, k, v))
        for keys, scores in blocks_of_scores(q, k, dtype, style, dot):
            weights = (scores - logsumexp).exp()
            centred = dot(g, v[:, keys].mT) - (g * y).sum(-1, keepdim=True)
            of_scores = through(weights * centred, dtype, is_flash)
            dq += dot(of_scores, k[:, keys])
            dk[:, keys], dv[:, keys] = dot(of_scores.mT, q), dot(through(weights, dtype, is_flash).mT, g)
        padded = width + 8 if style == "dk_scale_of_padded_dim" else width
        return (dq * width**-0.5).to(dtype), (dk * padded**-0.5).to(dtype), dv.to(dtype), None, None


def lm_head(x, weight, targets):
    return F.cross_entropy(x @ weight.T, targets)


def chunks_of_log_probabilities(x, weight, dtype, style):
    for start in range(0, len(x), 16):
        rows = slice(start, start + 16)
        logits = through(x[rows] @ weight.T, dtype, style == "liger")
        seen = (len(weight) - len(weight) % 384 if style == "vocab_tail_dropped" else 0) or len(weight)
        yield rows, logits - logits[:, :seen].logsumexp(-1, keepdim=True)


class LMHead(Function):
    """A linear layer and its cross-entropy, which keeps no logits."""

    @staticmethod
    def forward(ctx, x, weight, targets, style):
        dtype, x, weight = x.dtype, x.float(), weight.float()
        counts = (targets != IGNORED)[:, None]
        wanted = F.one_hot(targets.clamp(min=0), len(weight)) * counts
        count = len(x) if style == "ignored_in_mean" else counts.sum()
        ctx.kept = x, weight, wanted, counts, count, style
        chunks = chunks_of_log_probabilities(x, weight, dtype, style)
        return (-sum((wanted[rows] * chunk).sum() for rows, chunk in chunks) / count).to(dtype)

    @staticmethod
    def backward(ctx, g):
        x, weight, wanted, counts, count, style = ctx.kept
        dx, dw = torch.zeros_like(x), torch.zeros_like(weight)
        for rows, chunk in chunks_of_log_probabilities(x, weight, g.dtype, style):
            probabilities = chunk.exp()
            if style == "small_p_dropped":
                probabilities = probabilities.where(probabilities > 2**-12, 0)
            if style != "ignored_rows_not_zeroed":
                probabilities = probabilities * counts[rows]
            of_logits = through(
                (probabilities - wanted[rows]) * (g.float() / count), g.dtype, style == "liger"
            )
            dx[rows] = of_logits @ weight
            dw = through(dw + of_logits.T @ x[rows], g.dtype, style == "dw_summed_in_16")
        return dx.to(g.dtype), dw.to(g.dtype), None, None


def decayed_attention(q, k, v, log_decay):
    """Linear attention whose state decays at each token, as a recurrence."""
    state, outputs = 0, []
    for token in range(len(q)):
        state = state * log_decay[token].exp() + torch.outer(k[token], v[token]).float()
        outputs.append(q[token].float() @ state)
    return torch.stack(outputs).to(q.dtype)


class ChunkedScan(Function):
    """Tokens meet directly within a chunk of 16, and across chunks through the state."""

    @staticmethod
    def scanned(q, k, v, log_decay, decays_to_the_end=True):
        state, outputs = q.new_zeros(k.shape[1], v.shape[1]), []
        for queries, keys, values, steps in zip(*(x.split(16) for x in (q, k, v, log_decay)), strict=True):
            since_start = steps.cumsum(0)[:, None]
            between = (since_start - since_start.T).exp().tril()
            outputs.append((queries @ keys.T * between) @ values + (queries * since_start.exp()) @ state)
            to_the_end = (since_start[-1] - since_start).exp() if decays_to_the_end else 1
            state = state * since_start[-1].exp() + (keys * to_the_end).T @ values
        return torch.cat(outputs)

    @staticmethod
    def forward(ctx, q, k, v, log_decay, style):
        ctx.kept = [x.float() for x in (q, k, v)], log_decay, style
        return ChunkedScan.scanned(*ctx.kept[0], log_decay).to(q.dtype)

    @staticmethod
    def backward(ctx, g):
        operands, log_decay, style = ctx.kept

        def gradients(decays_to_the_end):
            _, vjp = torch.func.vjp(
                lambda *x: ChunkedScan.scanned(*x, log_decay, decays_to_the_end), *operands
            )
            return [x.to(g.dtype) for x in vjp(g.float())]

        return *gradients(True)[:2], gradients(style != "dv_lacks_decay")[2], None, None


def _norm_inputs(new, rows, hidden):
    return new(rows, hidden), new(hidden)


def _rope_inputs(new, length, width):
    x = new(2, length, width)
    return x, 1e4 ** -(torch.arange(0, width, 2, device=x.device) / width)


def _lm_head_inputs(new, rows, hidden, vocabulary):
    x = new(rows, hidden)
    targets = torch.randint(vocabulary, (rows,), device=x.device)
    targets[1::5] = IGNORED
    return x, new(vocabulary, hidden, scale=hidden**-0.5), targets


def _scan_inputs(new, length, width):
    q, k, v = (new(length, width) for _ in "qkv")
    return q, k, v, -torch.rand(length, device=q.device) / 4


@dataclass(frozen=True)
class Subject:
    spec: Callable
    fused: type[Function]
    make_inputs: Callable
    sizes: Mapping
    shape: Mapping
    """One choice of each size, such as a test with fixed shapes would make."""
    right_styles: Mapping[str, str]
    """Each with the tightest rounding that it keeps."""
    faults_of_logic: tuple[str, ...]
    faults_of_rounding: tuple[str, ...] = ()
    in_pytorch: Mapping[str, Callable] = field(default_factory=dict)

    def kernel(self, style):
        return lambda *arguments: self.fused.apply(*arguments, style)

    def inputs(self, dtype, device="cpu"):
        def new(*shape, scale=1):
            return (torch.randn(shape) * scale).to(device, dtype).requires_grad_()

        return lambda **sizes: self.make_inputs(new, **sizes)


def sdpa(q, k, v):
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


SUBJECTS = {
    "rms_norm": Subject(
        rms_norm,
        RMSNorm,
        _norm_inputs,
        {"rows": range(1, 300), "hidden": range(8, 4200, 8)},
        {"rows": 128, "hidden": 264},
        {"once": "once", "liger": "as_written"},
        ("eps_outside_root", "tail_dropped", "n_minus_1", "dx_lacks_projection", "dw_lacks_row"),
        ("squares_summed_in_16", "dw_summed_in_16", "truncates"),
        {"F.rms_norm": lambda x, weight: F.rms_norm(x, weight.shape, weight, EPS)},
    ),
    "swiglu": Subject(
        swiglu,
        SwiGLU,
        lambda new, rows, hidden: (new(rows, hidden), new(rows, hidden)),
        {"rows": range(1, 300), "hidden": range(8, 600, 8)},
        {"rows": 128, "hidden": 264},
        {"once": "once", "liger": "as_written"},
        ("sigmoid_clamped", "slope_lacks_term"),
        ("truncates",),
        {"F.silu": lambda gate, up: F.silu(gate) * up},
    ),
    "rope": Subject(
        rope,
        Rope,
        _rope_inputs,
        {"length": range(1, 300), "width": [16, 32, 64, 128]},
        {"length": 136, "width": 64},
        {"once": "once", "liger": "as_written"},
        ("backward_sign",),
        ("angle_in_16",),
    ),
    "attention": Subject(
        attention,
        Attention,
        lambda new, length, width: [new(2, length, width) for _ in "qkv"],
        {"length": range(1, 300), "width": [16, 32, 64, 128]},
        {"length": 136, "width": 64},
        {"once": "once", "flash": "matmul", "prescaled": "matmul"},
        (
            "mask_off_by_one",
            "mask_leaks_at_last_block",
            "no_rescale",
            "dk_scale_of_padded_dim",
            "tail_dropped",
        ),
        ("output_summed_in_16", "lse_in_16"),
        {"sdpa": sdpa},
    ),
    "lm_head": Subject(
        lm_head,
        LMHead,
        _lm_head_inputs,
        {"rows": range(1, 130), "hidden": range(8, 264, 8), "vocabulary": range(2, 1001)},
        {"rows": 128, "hidden": 256, "vocabulary": 1000},
        {"once": "once", "liger": "matmul"},
        ("ignored_in_mean", "ignored_rows_not_zeroed", "vocab_tail_dropped", "small_p_dropped"),
        ("dw_summed_in_16",),
    ),
}
SCAN = Subject(
    decayed_attention,
    ChunkedScan,
    _scan_inputs,
    {"length": range(1, 41), "width": [1, 8, 16]},
    {"length": 40, "width": 16},
    {"once": "once"},
    ("dv_lacks_decay",),
)
"""Its fault is one that flash-linear-attention had."""
