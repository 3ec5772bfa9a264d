"""tinygrad, in float32 and 16 bits, on its default device. On a CPU it needs Clang."""

from tapelaws.backends.frameworks.adapter import (
    COMMON_OPS,
    Adapter,
)
from tapelaws.backends.frameworks.arithmetics import tinygrad_arithmetic
from tapelaws.backends.frameworks.spelling import keywords, listed, spelled, spelling
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import HALF_DTYPES

_FUNCTIONS = ("sqrt", "rsqrt", "exp", "log", "tanh", "abs", "sign", "reciprocal", "sin", "cos", "erf")
_ACTIVATIONS = ("relu", "gelu", "sigmoid", "silu", "softplus", "softmax", "log_softmax")
_REDUCTIONS = ("sum", "mean", "max", "min", "prod", "logsumexp")
_COMPARISONS = {"less": "{0} < {1}", "less_equal": "{0} <= {1}", "equal": "{0}.eq({1})"}
OPS = {
    **COMMON_OPS,
    **{op: f"{{0}}.{op}()" for op in (*_FUNCTIONS, *_ACTIVATIONS)},
    **{op: f"{{0}}.{op}({{axes}}, keepdim={{keepdims}})" for op in _REDUCTIONS},
    **{op: f"{{0}}.{op}({{1}})" for op in ("maximum", "minimum")},
    **{op: f"({template}).cast({{0}}.dtype)" for op, template in _COMPARISONS.items()},
    "matmul_nt": "{0} @ {1}.transpose(-1, -2)",
    "transpose": "{0}.permute({axes})",
    "concat": "Tensor.cat({all}, dim={axis})",
    "index_select": "{0}[{leading}Tensor(np.array({indices}, np.int32))]",
    "where": "({0} != 0).where({1}, {2})",
    "layer_norm": "{0}.layernorm(eps={eps}) * {1} + {2}",
    "cross_entropy": "{0}.cross_entropy(Tensor(np.array({targets}, np.int32)))",
    "conv": "Tensor.conv2d({all}, groups={groups}, stride={stride}, dilation={dilation}, padding={padding})",
    "conv_transpose": """
def conv_transpose(x, *others, **fields):
    return x.conv_transpose2d(*others, **fields)
""",
    "max_pool": "{0}.max_pool2d({kernel}, {stride}, {dilation}, {padding}, {ceil_mode})",
    "avg_pool": "{0}.avg_pool2d({kernel}, {stride}, 1, {padding}, {ceil_mode}, {count_include_pad})",
    "resize": "{0}.interpolate({size}, {mode}.removeprefix('bi'), {align_corners})",
    "gelu_erf": "{0}.gelu('none')",
    "leaky_relu": "{0}.leaky_relu({slope})",
    "elu": "{0}.elu({alpha})",
    "clamp": "{0}.clamp({min}, {max})",
    "stop_gradient": "{0}.detach()",
    "power": "{0} ** {1}",
    "var": "{0}.var({axes}, {keepdims}, {correction})",
    "cumsum": "{0}.cumsum({axis})",
    "sort": "{0}.sort({axis}, {descending})[0]",
    "flip": "{0}.flip({axes})",
    "tril": "{0}.tril({diagonal})",
    "broadcast_to": "{0}.expand({shape})",
    "pad": """
def pad(x, axis, before, after, mode, value):
    widths = [(before, after) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)]
    return x.pad(widths, mode.replace("edge", "replicate"), value)
""",
    "gather": "{0}.gather({axis}, Tensor(np.int32({indices}).reshape({shape})))",
    "scatter_add": "{0}.scatter_reduce({axis}, Tensor(np.int32({indices}).reshape({1}.shape)), {1}, 'sum')",
    "rms_norm": "layer(nn.RMSNorm(0, {eps}), weight={1})({0})",
    "group_norm": "layer(nn.GroupNorm({groups}, 0, {eps}), weight={1}, bias={2})({0})",
    "batch_norm": "layer(nn.BatchNorm(0, {eps}, track_running_stats=False), weight={1}, bias={2})({0})",
    "attention": """
def attention(q, k, v, mask=None, *, causal, scale):
    if mask is not None and causal:  # It takes one or the other.
        mask, causal = Tensor(np.tri(q.shape[2], k.shape[2], dtype=bool)).where(mask, -np.inf), False
    q = q * (scale * q.shape[3] ** 0.5)  # It takes no scale.
    return q.scaled_dot_product_attention(k, v, mask, is_causal=causal, enable_gqa=True)
""",
    "bce_with_logits": "{0}.binary_crossentropy_logits({1})",
}
IMPORTS = """from tinygrad import Tensor, dtypes, nn

def tensor(array):  # bfloat16 crosses as bits, in both directions.
    is_bfloat16 = array.dtype.name == "bfloat16"
    return Tensor(array.view(np.uint16)).bitcast(dtypes.bfloat16).clone() if is_bfloat16 else Tensor(array)

def to_numpy(t):
    return t.bitcast(dtypes.uint16).numpy().view("bfloat16") if t.dtype == dtypes.bfloat16 else t.numpy()

def layer(module, **parameters):
    vars(module).update(parameters)
    return module

(Tensor(np.ones(2, np.float32)) + 1).numpy()  # It fails here if it has no compiler.
"""
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    leaves, constants, [cotangent] = (list(map(tensor, xs)) for xs in (leaves, constants, cotangents))
    leaves = [x if x.ndim else x.clone() for x in leaves]  # Equal 0-d tensors would be one constant.
    [output] = forward(*leaves, *constants)
    grads = output.gradient(*leaves, gradient=cotangent)
    return [to_numpy(output)], [to_numpy(g) for g in grads]
"""
# An optimizer needs a gradient for each of its parameters, so each parameter has one of its own.
STEPS = """
from tinygrad import Context
from tinygrad.nn import optim

params = [tensor(p).realize() for p in params]
optimizers = [optim.{rule}([p], {options}) for p in params]
read = lambda: [to_numpy(p).copy() for p in params]

def step(grads):
    for p, g, optimizer in zip(params, grads, optimizers):
        if g is not None:
            p.grad = tensor(g)
            with Context(TRAINING=1):
                optimizer.step()
"""
OPTIONS = {
    "sgd": spelling("momentum", "weight_decay"),
    "adam": spelling("eps", betas=("b1", "b2")),
    "adamw": spelling("eps", "weight_decay", betas=("b1", "b2")),
}


def _optimizer(case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    return STEPS.format(
        rule=OPTIMIZERS[case.spec.rule].title,
        options=keywords(spelled(case.spec.options, OPTIONS[case.spec.rule])),
    )


def adapter(name: str, *_: str) -> Adapter:
    hello = Hello(name, ("float32", *HALF_DTYPES), features=("seed", "compiles"), rules=listed(OPTIONS))
    return Adapter(
        hello,
        ("tinygrad",),
        IMPORTS,
        OPS,
        GRADIENTS,
        _optimizer,
        trial="to_numpy(tensor(x) + tensor(x))",
        arithmetic=tinygrad_arithmetic,
    )
