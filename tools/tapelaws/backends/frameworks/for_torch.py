"""PyTorch, with its plain, foreach or fused optimizers, on any device."""

from functools import partial

from tapelaws.backends.frameworks.adapter import COMMON_OPS, Adapter, keywords
from tapelaws.backends.frameworks.arithmetics import arithmetic_of
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import Unsupported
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
IMPORTS = """import contextlib

import torch
import torch.nn.functional as F

device = torch.empty(0, device={device!r}).device
integers = lambda listed: torch.tensor(listed, dtype=torch.int64, device=device)

def tensor(array):
    is_bfloat16 = array.dtype.name == "bfloat16"  # It crosses as bits, in both directions.
    source = torch.from_numpy(array.view(np.int16) if is_bfloat16 else array)
    source = source.view(torch.bfloat16) if is_bfloat16 else source
    return torch.empty_strided(source.shape, source.stride(), dtype=source.dtype, device=device).copy_(source)

def to_numpy(t):
    if t is not None and t.dtype == torch.bfloat16:
        return t.detach().clone().view(torch.int16).numpy(force=True).view("bfloat16")
    return t if t is None else t.detach().clone().numpy(force=True)

@contextlib.contextmanager
def default_dtype(dtype):  # Optimizers keep their scalars in it.
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)
"""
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
STEPS = """
params = [tensor(p).requires_grad_() for p in params]
build = lambda: torch.optim.{rule}({groups}, {options})
read = lambda: [to_numpy(p) for p in params]
optimizer = build()

def step(grads):
    for p, g in zip(params, grads):
        p.grad = g if g is None else tensor(g)
    {step}
"""
SCALER = """
build_scaler = lambda: torch.amp.GradScaler(device.type, {scale}, {growth}, {backoff}, {interval})
scaler = build_scaler()
scale = lambda: scaler.get_scale()
"""
SCALED_STEP = "scaler.scale(torch.ones((), device=device)); scaler.step(optimizer); scaler.update()"
CALLS = {
    "set_lr": """
def set_lr(lr):
    for group in optimizer.param_groups:
        group["lr"] = lr
""",
    "reset": """
def reset():
    global optimizer
    old, optimizer = optimizer, build()
    for group, before in zip(optimizer.param_groups, old.param_groups):
        group["lr"] = before["lr"]
""",
    "reload": """
import copy

def reload():
    global optimizer, scaler
    state, optimizer = copy.deepcopy(optimizer.state_dict()), build()
    optimizer.load_state_dict(state)
""",
}
RELOAD_SCALER = "    state, scaler = scaler.state_dict(), build_scaler()\n    scaler.load_state_dict(state)\n"
NOT_IN_TORCH = {
    "dampen_first",
    "bias_correction",
    "maximum_of_corrected",
    "eps_inside_root",
    "momentum_after_lr",
    "eps_after_correction",
    "momentum_schedule",
}
FUSED = ("sgd", "adam", "adamw", "adagrad")


def _optimizer(variant: str, case: OptimizerCase) -> str:
    spec, groups, start = case.spec, [], 0
    assert isinstance(spec, RuleSpec)
    steps = [call.argument for call in case.calls if call.name == "grads"]
    if case.scaler and ("min_scale" in case.scaler or any(all(g is None for g in grads) for grads in steps)):
        raise Unsupported("PyTorch's scaler has no floor, and takes no step without gradients")
    for size, lr in spec.groups or ():
        groups.append(f"dict(params=params[{start}:{start + size}], lr={lr!r})")
        start += size
    options = {**spec.options, **({variant: True} if variant else {"foreach": False})}
    text = STEPS.format(
        rule=OPTIMIZERS[spec.rule].title,
        groups=f"[{', '.join(groups)}]" if groups else "params",
        options=keywords(options),
        step=SCALED_STEP if case.scaler else "optimizer.step()",
    )
    used = {call.name for call in case.calls}
    text += "".join(source for name, source in CALLS.items() if name in used)
    if case.scaler:
        if "reload" in used:
            text += RELOAD_SCALER  # It goes on with `reload`, which is the last of CALLS.
        text += SCALER.format(**case.scaler)
    return text


def adapter(name: str, variant: str, device: str) -> Adapter:
    rules = {
        rule: ("lr", *(option for option in OPTIMIZERS[rule].defaults if option not in NOT_IN_TORCH))
        for rule in (FUSED if variant == "fused" else OPTIMIZERS)
    }
    features = (
        "seed",
        "repeat_backward",
        "strided",
        "loss_options",
        "groups",
        "scaler",
        "strided_params",
        *CALLS,
    )
    hello = Hello(name, ALL_DTYPES, features=features, rules=rules)
    imports, contexts = IMPORTS.format(device=device), {"float64": "default_dtype(torch.float64)"}
    return Adapter(
        hello,
        ("torch",),
        imports,
        OPS,
        GRADIENTS,
        partial(_optimizer, variant),
        contexts,
        DERIVATIVES,
        partial(arithmetic_of, device),
    )
