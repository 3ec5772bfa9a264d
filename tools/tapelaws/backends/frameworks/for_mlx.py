"""MLX, in float32 and 16 bits, on its default device."""

from tapelaws.backends.frameworks.adapter import PLAIN_POOLS, Adapter, numpy_ops
from tapelaws.backends.frameworks.arithmetics import mlx_arithmetic
from tapelaws.backends.frameworks.spelling import keywords, listed, spelled, spelling, with_eps_written_out
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import HALF_DTYPES

OPS = {
    **numpy_ops("mx"),
    "relu": "nn.relu({0})",
    "gelu": "nn.gelu_approx({0})",
    "index_select": "mx.take({0}, mx.array({indices}, mx.int32), axis={axis})",
    "softmax": "mx.softmax({0}, axis=-1)",
    "layer_norm": "mx.fast.layer_norm({0}, {1}, {2}, {eps})",
    "mse_loss": "nn.losses.mse_loss(*mx.broadcast_arrays({0}, {1}))",
    "cross_entropy": "nn.losses.cross_entropy({0}, mx.array({targets}, mx.int32), reduction='mean')",
    "sigmoid": "mx.sigmoid({0})",
    "rms_norm": "mx.fast.rms_norm({0}, {1}, {eps})",
    **{op: f"mx.{op}({{0}})" for op in ("rsqrt", "erf", "stop_gradient")},
    **{op: f"nn.{op}({{0}})" for op in ("silu", "softplus", "log_softmax")},
    "gelu_erf": "nn.gelu({0})",
    "leaky_relu": "nn.leaky_relu({0}, {slope})",
    "elu": "nn.elu({0}, {alpha})",
    "logsumexp": "mx.logsumexp({0}, {axes}, keepdims={keepdims})",
    "sort": "-mx.sort(-{0}, {axis}) if {descending} else mx.sort({0}, {axis})",
    "flip": "mx.flip({0}, {axes})",
    "pad": """
def pad(x, axis, before, after, mode, value):
    return mx.pad(x, [(before, after) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)], mode, value)
""",
    "gather": """
def gather(x, axis, indices, shape):
    within = tuple(slice(None if k == axis % x.ndim else n) for k, n in enumerate(shape))
    return mx.take_along_axis(x[within], mx.array(indices, mx.int32).reshape(shape), axis)
""",
    "scatter_add": """
def scatter_add(base, source, axis, indices):
    places = list(np.indices(source.shape, np.int32))
    places[axis] = np.int32(indices).reshape(source.shape)
    return base.at[tuple(map(mx.array, places))].add(source)
""",
    "conv": """
def conv(x, w, b=0, *, stride, padding, dilation, groups):
    x, w = mx.moveaxis(x, 1, -1), mx.moveaxis(w, 1, -1)
    return mx.moveaxis(mx.conv_general(x, w, stride, padding, dilation, groups=groups) + b, -1, 1)
""",
    "conv_transpose": """
def conv_transpose(x, w, b=0, *, groups, **fields):
    w = mx.moveaxis(mx.concatenate(mx.split(w, groups), 1), 0, -1)
    fields = {name: entries[0] if x.ndim == 3 else entries for name, entries in fields.items()}
    transposed = [mx.conv_transpose1d, mx.conv_transpose2d][x.ndim - 3]
    return mx.moveaxis(transposed(mx.moveaxis(x, 1, -1), w, groups=groups, **fields) + b, -1, 1)
""",
    **{
        op: f"""
def {op}(x, kernel, stride, padding, **_):
    return channels_last([nn.{layer}1d, nn.{layer}2d][x.ndim - 3](kernel, stride, padding), x)
"""
        for op, layer in (("max_pool", "MaxPool"), ("avg_pool", "AvgPool"))
    },
    "batch_norm": "channels_last(nn.BatchNorm(1, {eps}, 0, True, False), {0}, weight={1}, bias={2})",
    "group_norm": """
def group_norm(x, weight, bias, groups, eps):
    layer = nn.GroupNorm(groups, x.shape[1], eps, pytorch_compatible=True)
    return channels_last(layer, x, weight=weight, bias=bias)
""",
    "slice_scatter": """
def slice_scatter(base, source, axis, start, stop, step):
    y = mx.array(base)
    y[(slice(None),) * (axis % y.ndim) + (slice(start, stop, step),)] = source
    return y
""",
    "attention": """
def attention(q, k, v, mask=None, *, causal, scale):
    if causal:  # Its own causal mask ends at the last key, where PyTorch's starts at the first.
        mask = mx.where(mx.tri(q.shape[2], k.shape[2]), 0 if mask is None else mask, -mx.inf).astype(q.dtype)
    return mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=mask)
""",
    "bce_with_logits": "nn.losses.binary_cross_entropy({0}, {1})",
    "huber_loss": "nn.losses.huber_loss({0}, {1}, {delta}, 'mean')",
}
LIMITS = {"ops": {**PLAIN_POOLS, "batch_norm": {"max_rank": 4}}}
IMPORTS = """import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers

tensor = mx.array

def channels_last(layer, x, **parameters):
    return mx.moveaxis(layer.update(parameters)(mx.moveaxis(x, 1, -1)), -1, 1)
"""
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    leaves, constants, cotangents = (list(map(mx.array, xs)) for xs in (leaves, constants, cotangents))
    return mx.vjp(lambda *leaves: forward(*leaves, *constants), leaves, cotangents)
"""
DERIVATIVES = {
    "jvp": """
def jvp(function, leaves, tangents):
    return mx.jvp(function, list(map(tensor, leaves)), list(map(tensor, tangents)))[1][0]
""",
    "hvp": """
def hvp(function, leaves, cotangent, tangents):
    def slope(leaves):
        grads = mx.vjp(function, leaves, [tensor(cotangent)])[1]
        return sum((g * tensor(t)).sum() for g, t in zip(grads, tangents))

    return mx.grad(slope)(list(map(tensor, leaves)))
""",
}
# An optimizer counts steps for all its parameters together, so each parameter has one of its own.
STEPS = """
params = [mx.array(p) for p in params]
optimizers = [mlx.optimizers.{rule}({lr!r}, {options}) for p in params]
read = lambda: list(params)

def step(grads):
    for k, g in enumerate(grads):
        if g is not None:
            params[k] = optimizers[k].apply_gradients(dict(p=mx.array(g)), dict(p=params[k]))["p"]

def set_lr(lr):
    for optimizer in optimizers:
        optimizer.learning_rate = lr
"""
OPTIONS = {
    "sgd": spelling("momentum", "weight_decay", "dampening", "nesterov"),
    "adam": spelling("betas", "eps", "bias_correction"),
    "adamw": spelling("betas", "eps", "weight_decay", "bias_correction"),
    "rmsprop": spelling("alpha", "eps"),
    "adagrad": spelling("eps"),
    "adadelta": spelling("rho", "eps"),
    "adamax": spelling("betas", "eps"),
    "lion": spelling("betas", "weight_decay"),
    "adafactor": spelling(
        *("eps", "weight_decay", "scale_parameter", "relative_step", "warmup_init"),
        d="clip_threshold",
        beta2_decay="decay_rate",
        momentum="beta_1",
    ),
    "muon": spelling("momentum", "weight_decay", "nesterov", "ns_steps"),
}


def _optimizer(case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    rule = OPTIMIZERS[case.spec.rule]
    options = spelled(with_eps_written_out(case.spec.options, case.dtype), OPTIONS[rule.name])
    title = "AdaDelta" if rule.name == "adadelta" else rule.title
    return STEPS.format(rule=title, lr=options.pop("lr", rule.lr), options=keywords(options))


def adapter(name: str, *_: str) -> Adapter:
    rules = listed(OPTIONS)
    hello = Hello(
        name,
        ("float32", *HALF_DTYPES),
        features=("seed", "set_lr"),
        dialect="mlx",
        rules=rules,
        limits=LIMITS,
    )
    return Adapter(
        hello,
        ("mlx",),
        IMPORTS,
        OPS,
        GRADIENTS,
        _optimizer,
        derivatives=DERIVATIVES,
        arithmetic=mlx_arithmetic,
    )
