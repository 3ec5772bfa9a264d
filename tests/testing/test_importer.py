"""A spec is read as PyTorch runs it: in float64, its own values and gradients lie within the bounds."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

from tapelaws.model import Unsupported
from tapelaws.ops.registry import computed
from tapelaws.testing.specs import read

INDEX = torch.tensor([2, 0, 2, 1])
MASK = torch.ones(6, 6, dtype=torch.bool).tril()


def written_in_place(x, w):
    y = x * 1
    row = y[0]
    y[0, 1] = 3
    y[1].neg_().add_(w)
    y.transpose(2, 3)[:, :, ::2] += x[..., 0, None, :]
    y[y > 1] = 0
    y[:, INDEX[:2]] = x[:, 2:].tanh()
    return y, row * 2


def written_to_a_buffer(x, w):
    out, counts = torch.empty(3, 6, dtype=x.dtype), torch.zeros(3, 6, dtype=x.dtype)
    for k in range(3):
        out[k] = x[0, k, k] * w
    return (
        out,
        counts.index_add(0, INDEX, x[0, 0, :4], alpha=2),
        counts.index_put((INDEX,), w, accumulate=True),
    )


def partly_without_gradient(x, w):
    with torch.no_grad():
        scale, first = x.abs().amax(), x[0]
    return x / scale + x.detach() * w + x * first, F.cosine_similarity(x, w, dim=-1)


def through_modules(x, w):
    return BLOCK(x[0]) * w


torch.manual_seed(0)
BLOCK = torch.nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=True).double()
SPECS = [
    *(written_in_place, written_to_a_buffer, partly_without_gradient, through_modules),
    "x + 2 * w, torch.sub(x, w, alpha=3), 1 - x, x / w, -x, 1 / w, x ** 3, 2 ** x, x.abs() ** w, x.sign()",
    "x.exp(), x.expm1(), x.exp2(), x.abs().log(), x.abs().log1p(), x.abs().log2(), x.abs().sqrt()",
    "x.abs().rsqrt()",
    "x.sin(), x.cos(), x.tan(), x.tanh(), x.sinh(), x.cosh(), x.erf(), x.sigmoid(), x.lerp(w, 0.25)",
    "x.relu(), F.silu(x), F.gelu(x), F.gelu(x, approximate='tanh'), F.softplus(x, 2), F.leaky_relu(x)",
    "F.selu(x)",
    "F.mish(x), F.glu(x), F.logsigmoid(x), F.hardswish(x), F.relu6(x), F.celu(x, 2), F.normalize(x, dim=-1)",
    "x.clamp(-0.5, 1), x.clamp(max=w), x.maximum(w), x.minimum(w), torch.where((x < w) | (x >= 1), x, 0.1)",
    "x * ((x <= 0) & ~(x == w)), x.masked_fill(MASK, 0.3), (x > 0).sum(-1) * 0.5 + w, x * (x > 1).any()",
    "x.sum(), x.mean((0, 2)), x.amax(1), x.min(2).values, x.prod(-1), x.var(-1), x.std(), x.logsumexp(1)",
    "x.cumsum(2), x.cumprod(1), x.sort(1).values, x.topk(2).values, x.softmax(1), x.log_softmax(-1)",
    "x.permute(3, 1, 0, 2).reshape(-1), x[1, ::2, None, -3:], *x.split(4, -1), *x.unbind(), w.expand(2, 6)",
    "torch.cat([x, x], 1), torch.stack([w, w]), x.flip(1, 2), x.tril(1), x.triu(-1), x.roll(1, 2)",
    "w.repeat(2, 3)",
    "x.diagonal(0, 2, 3), x.unfold(-1, 3, 2), x[:, INDEX, INDEX], x[..., MASK], F.pixel_shuffle(x, 2)",
    "F.pad(x, (1, -2, 0, 1), value=2), F.pad(x, (2, 1, 0, 1), 'reflect'), F.pad(x, (1, 1, 1, 1), 'circular')",
    "F.embedding(INDEX, x[0, 0], padding_idx=2), w.gather(0, INDEX), w.scatter_add(0, INDEX, w[:4])",
    "w.scatter(0, INDEX, 1)",
    "w.slice_scatter(x[0, 0, 0, :2], 0, 1, 5, 2)",
    "w.float().double() * torch.arange(6) / 7 + torch.full((6,), 0.1)",
    "x @ x.mT, x @ w, w @ w, F.linear(x, x[0, 0], w), torch.einsum('abcd,d->ca', x, w)",
    "x[0].baddbmm(x[0], x[1], beta=2)",
    "F.conv2d(x, x[:, :2, :3, :2], w[:2], 2, 1, 1, 2)",
    "F.conv_transpose1d(x[0], x[1, :, :, :2].transpose(0, 1), stride=2)",
    "F.max_pool2d(x, 3, 2, 1), F.max_pool1d(x[0], 2), F.avg_pool2d(x, 4, ceil_mode=True)",
    "F.adaptive_avg_pool2d(x, 4)",
    "F.interpolate(x, (4, 9)), F.interpolate(x, (4, 9), mode='bilinear')",
    "F.interpolate(x, scale_factor=1.5, mode='bilinear')",
    "F.layer_norm(x, [6], w, w), F.layer_norm(x, [6, 6]), F.rms_norm(x, [6], w), F.group_norm(x, 2, w[:4])",
    "F.batch_norm(x, None, None, w[:4], w[2:], True)",
    "F.batch_norm(x, INDEX / 3.0 + w.detach()[:4], INDEX + w.new_ones(4))",
    "F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)",
    "F.scaled_dot_product_attention(x, x, x, MASK)",
    "F.scaled_dot_product_attention(x[0], x[1], x[0], MASK.tril(-1))",
    "F.cross_entropy(x[0, :, 0], INDEX, w.detach().abs(), ignore_index=0, label_smoothing=0.1)",
    "F.cross_entropy(x, x.exp())",
    "F.mse_loss(x[0], x[1]), F.huber_loss(x[0], x[1]), F.smooth_l1_loss(x[0], x[1])",
    "F.l1_loss(x[0], x[1], reduction='sum')",
    "F.kl_div(x[0], x[1].exp(), reduction='batchmean')",
    "F.binary_cross_entropy_with_logits(x[0], x[1].sigmoid())",
    "F.binary_cross_entropy_with_logits(x[0], x[1].sigmoid(), reduction='none', pos_weight=w.detach().abs())",
]


def as_function(spec):
    return spec if callable(spec) else eval(f"lambda x, w: ({spec},)")


def arguments():
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 4, 6, 6), 6)]


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: getattr(spec, "__name__", spec)[:40])
def test_a_spec_is_read_as_pytorch_runs_it(spec, check):
    report = check(as_function(spec), as_function(spec), *arguments(), effort=0.01)
    assert report.judged["the gradient of x"] + report.judged["the gradient of w"] > 0


def test_the_specs_reach_our_ops():
    reached = {node.op for spec in SPECS for node in read(as_function(spec), arguments()).case.nodes}
    # PyTorch takes these apart before we see them, or has no such op.
    others = {"matmul_nt", "cross_entropy", "kl_div", "rope", "sort_by", "rms_norm"}
    assert {op.name for op in computed() if op.is_built_in} - reached == others


class Custom(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, g: g)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("x.lgamma()", "cannot read aten.lgamma$"),
        ("x.round()", "cannot read aten.round$"),
        ("torch.linalg.inv(x)", "cannot read aten.linalg_inv_ex$"),
        ("F.dropout(x, 0.5)", "cannot read aten.bernoulli_: it is random"),
        (
            "x * x.max().item()",
            "cannot read aten._local_scalar_dense: it turns a computed tensor into a Python value",
        ),
        ("x[x > 0]", "cannot read aten.index: its indices depend on computed values"),
        ("w[x.argmax(-1)]", "cannot read aten.argmax: it makes integers of computed values"),
        ("w[x.topk(2).indices]", "cannot read result 1 of aten.topk"),
        ("x.view(torch.int64)", "cannot read aten.view: it reads the same bits in another dtype"),
        ("w.scatter(0, INDEX, w)", "cannot read aten.scatter: it writes a place twice"),
        (
            "F.conv3d(x[None], x[None])",
            "cannot read aten.convolution: x and the weight need 3 axes each, or 4",
        ),
        ("(y := x * 2, y.register_hook(torch.neg))[0]", "cannot read register_hook"),
        ("Custom.apply(x)", "cannot read the autograd.Function Custom"),
        ("x.to(torch.float8_e5m2)", "there is no dtype float8_e5m2"),
    ],
)
def test_what_cannot_be_read_is_named(spec, message, check):
    with pytest.raises(Unsupported, match=message):
        check(torch.mul, as_function(spec), *arguments())
