"""PyTorch, with its plain, foreach or fused optimizers, on any device."""

from functools import partial

from tapelaws.backends.frameworks import torch_steps
from tapelaws.backends.frameworks.adapter import COMMON_OPS, Adapter
from tapelaws.backends.frameworks.arithmetics import arithmetic_of
from tapelaws.backends.frameworks.spelling import keywords
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import ALL_DTYPES

_COMPARISONS = {"less": "lt", "less_equal": "le", "equal": "eq"}
_METHODS = (
    "relu",
    "sqrt",
    "exp",
    "log",
    "tanh",
    "abs",
    "sign",
    "reciprocal",
    "rsqrt",
    "sin",
    "cos",
    "erf",
    "log1p",
    "expm1",
)
OPS = {
    **COMMON_OPS,
    **{op: f"{{0}}.{op}()" for op in _METHODS},
    **{op: f"torch.{op}({{0}}, {{1}})" for op in ("maximum", "minimum")},
    "gelu": "F.gelu({0}, approximate='tanh')",
    "sum": "{0}.sum({axes}, keepdim={keepdims})",
    "mean": "{0}.mean({axes}, keepdim={keepdims})",
    "max": "{0}.amax({axes}, keepdim={keepdims})",
    "matmul_nt": "{0} @ {1}.mT",
    "transpose": "{0}.permute({axes})",
    "concat": "torch.cat([{all}], {axis})",
    "index_select": "{0}.index_select({axis}, integers({indices}))",
    **{op: f"torch.{theirs}({{0}}, {{1}}).to({{0}}.dtype)" for op, theirs in _COMPARISONS.items()},
    "where": "torch.where({0} != 0, {1}, {2})",
    "broadcast_to": "{0}.broadcast_to({shape})",
    "scatter_add": "{0}.scatter_add({axis}, integers({indices}).view({1}.shape), {1})",
    "softmax": "{0}.softmax(-1)",
    "layer_norm": "F.layer_norm({0}, {1}.shape, {1}, {2}, {eps})",
    "mse_loss": "F.mse_loss({0}, {1})",
    "cross_entropy": """
def cross_entropy(x, targets, ignore_index, **options):
    ignored = -1 if ignore_index is None else ignore_index
    return F.cross_entropy(x, integers(targets), ignore_index=ignored, **options)
""",
    "sigmoid": "{0}.sigmoid()",
    "rms_norm": "F.rms_norm({0}, {1}.shape, {1}, {eps})",
    "silu": "F.silu({0})",
    "softplus": "F.softplus({0}, threshold=40)",  # From there on it is x, even in float64.
    "gelu_erf": "F.gelu({0})",
    "leaky_relu": "F.leaky_relu({0}, {slope})",
    "elu": "F.elu({0}, {alpha})",
    "clamp": "{0}.clamp({min}, {max})",
    "cast": "{0}.to(getattr(torch, {dtype}))",
    "stop_gradient": "{0}.detach()",
    "power": "{0} ** {1}",
    "min": "{0}.amin({axes}, keepdim={keepdims})",
    "var": "{0}.var({axes}, correction={correction}, keepdim={keepdims})",
    "logsumexp": "{0}.logsumexp({axes}, keepdim={keepdims})",
    "prod": """
def prod(x, axes, keepdims):
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keepdim=keepdims)
    return x
""",
    "log_softmax": "{0}.log_softmax(-1)",
    "cumsum": "{0}.cumsum({axis})",
    "sort": "{0}.sort(dim={axis}, descending={descending}, stable=True).values",
    "sort_by": """
def sort_by(x, keys, descending, inverse):
    order = keys.argsort(dim=-1, descending=descending, stable=True)
    return x.gather(-1, order.argsort(-1) if inverse else order)
""",
    "flip": "{0}.flip({axes})",
    "tril": "{0}.tril({diagonal})",
    "pad": """
def pad(x, axis, before, after, mode, value):
    if mode == "constant":
        return F.pad(x, [0, 0] * (x.ndim - 1 - axis % x.ndim) + [before, after], value=value)
    rows = x.movedim(axis, -1)
    padded = F.pad(rows.reshape(1, -1, rows.shape[-1]), (before, after), mode.replace("edge", "replicate"))
    return padded.reshape(*rows.shape[:-1], -1).movedim(-1, axis)
""",
    "gather": "{0}.gather({axis}, integers({indices}).view({shape}))",
    "slice_scatter": "{0}.slice_scatter({1}, {axis}, {start}, {stop}, {step})",
    "conv": """
def conv(x, *others, **fields):
    return [F.conv1d, F.conv2d][x.ndim - 3](x, *others, **fields)
""",
    "conv_transpose": """
def conv_transpose(x, *others, **fields):
    return [F.conv_transpose1d, F.conv_transpose2d][x.ndim - 3](x, *others, **fields)
""",
    "max_pool": """
def max_pool(x, kernel, **fields):
    return [F.max_pool1d, F.max_pool2d][x.ndim - 3](x, kernel, **fields)
""",
    "avg_pool": """
def avg_pool(x, kernel, **fields):
    return [F.avg_pool1d, F.avg_pool2d][x.ndim - 3](x, kernel, **fields)
""",
    "resize": "F.interpolate({0}, {size}, mode={mode}, align_corners={align_corners} or None)",
    # The functions of F refuse a single value for each channel.
    "batch_norm": "torch.batch_norm({all}, None, None, True, 0.0, {eps}, True)",
    "group_norm": "torch.group_norm({0}, {groups}, {1}, {2}, {eps})",
    "attention": """
def attention(q, k, v, mask=None, *, causal, scale):
    if mask is not None and causal:  # It takes one or the other.
        future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=device).triu(1)
        mask, causal = torch.where(future, -torch.inf, mask), False
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)
""",
    "rope": """
def rope(x, cos, sin, interleaved):
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.tensor_split(2, -1)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if interleaved else -2).flatten(-2)
""",
    "bce_with_logits": "F.binary_cross_entropy_with_logits({0}, {1})",
    "huber_loss": "F.huber_loss({0}, {1}, delta={delta})",
    "kl_div": "F.kl_div({0}, {1}, reduction='batchmean')",
}
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    leaves = [tensor(x).requires_grad_() for x in leaves]
    outputs = forward(*leaves, *map(tensor, constants))
    for y, cotangent in zip(outputs, cotangents):
        if y.requires_grad:
            y.backward(tensor(cotangent), retain_graph=True)
    return [to_numpy(y) for y in outputs], [to_numpy(x.grad) for x in leaves]
"""
DERIVATIVES = {
    "jvp": """
def jvp(function, leaves, tangents):
    from torch.autograd import forward_ad

    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(tensor(x), tensor(t)) for x, t in zip(leaves, tangents)]
        y, tangent = forward_ad.unpack_dual(function(*duals))
    return to_numpy(torch.zeros_like(y) if tangent is None else tangent)
""",
    "hvp": """
def hvp(function, leaves, cotangent, tangents):
    leaves = [tensor(x).requires_grad_() for x in leaves]

    def pulled_back(outputs, cotangents):
        pairs = [(y, tensor(g)) for y, g in zip(outputs, cotangents) if y is not None and y.requires_grad]
        if not pairs:
            return [None] * len(leaves)
        ys, gs = zip(*pairs)
        return torch.autograd.grad(ys, leaves, gs, create_graph=True, allow_unused=True)

    products = pulled_back(pulled_back([function(*leaves)], [cotangent]), tangents)
    return [to_numpy(t) for t in products]
""",
}
FUSED = ("sgd", "adam", "adamw", "adagrad")
FOREACH = (*FUSED, "rmsprop", "radam", "nadam", "adadelta", "adamax", "adafactor")
RULES = {"": (*FOREACH, "muon"), "foreach": FOREACH, "fused": FUSED}


def _optimizer(variant: str, case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    form = {variant: True} if variant else {"foreach": False} if case.spec.rule in FOREACH else {}
    maker = f"torch.optim.{OPTIMIZERS[case.spec.rule].title}"
    return torch_steps.source(case, maker, keywords({**case.spec.options, **form}))


def adapter(name: str, variant: str, device: str) -> Adapter:
    records = [record for rule, record in OPTIMIZERS.items() if rule in RULES[variant]]
    rules = {
        one.name: ("lr", *(option for option in one.defaults if option not in one.ours)) for one in records
    }
    features = ("seed", "repeat_backward", "strided", "loss_options", *torch_steps.FEATURES)
    return Adapter(
        Hello(name, ALL_DTYPES, features=features, rules=rules),
        ("torch",),
        torch_steps.IMPORTS.format(device=device),
        OPS,
        GRADIENTS,
        partial(_optimizer, variant),
        torch_steps.CONTEXTS,
        DERIVATIVES,
        partial(arithmetic_of, device),
    )
