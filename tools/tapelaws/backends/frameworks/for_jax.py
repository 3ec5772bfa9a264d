"""JAX with optax, op by op or under `jit`."""

from functools import partial

from tapelaws.backends.frameworks import optax_steps
from tapelaws.backends.frameworks.adapter import PLAIN_POOLS, Adapter, numpy_ops
from tapelaws.backends.frameworks.arithmetics import jax_arithmetic
from tapelaws.backends.frameworks.spelling import keywords, listed, spelled, spelling
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import ALL_DTYPES

OPS = {
    **numpy_ops("jnp"),
    "relu": "jax.nn.relu({0})",
    "gelu": "jax.nn.gelu({0}, approximate=True)",
    "index_select": "jnp.take({0}, np.array({indices}, np.int32), axis={axis})",
    "softmax": "jax.nn.softmax({0})",
    "mse_loss": "optax.squared_error(*jnp.broadcast_arrays({0}, {1})).mean()",
    "cross_entropy": "optax.softmax_cross_entropy_with_integer_labels({0}, np.int32({targets})).mean()",
    "sigmoid": "jax.nn.sigmoid({0})",
    **{op: f"jax.nn.{op}({{0}})" for op in ("silu", "softplus", "log_softmax")},
    **{op: f"jax.lax.{op}({{0}})" for op in ("rsqrt", "erf", "stop_gradient")},
    "gelu_erf": "jax.nn.gelu({0}, approximate=False)",
    "leaky_relu": "jax.nn.leaky_relu({0}, {slope})",
    "elu": "jax.nn.elu({0}, {alpha})",
    "logsumexp": "jax.nn.logsumexp({0}, {axes}, keepdims={keepdims})",
    "sort": "jnp.sort({0}, {axis}, descending={descending})",
    "flip": "jnp.flip({0}, {axes})",
    "pad": """
def pad(x, axis, before, after, mode, value):
    widths = [(before, after) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)]
    return jnp.pad(x, widths, constant_values=value) if mode == "constant" else jnp.pad(x, widths, mode)
""",
    "gather": """
def gather(x, axis, indices, shape):
    within = tuple(slice(None if k == axis % x.ndim else n) for k, n in enumerate(shape))
    return jnp.take_along_axis(x[within], np.int32(indices).reshape(shape), axis)
""",
    "scatter_add": """
def scatter_add(base, source, axis, indices):
    places = list(np.indices(source.shape))
    places[axis] = np.int32(indices).reshape(source.shape)
    return base.at[tuple(places)].add(source)
""",
    "slice_scatter": "{0}.at[{leading}{start}:{stop}:{step}].set({1})",
    "conv": """
def conv(x, w, b=0, *, stride, padding, dilation, groups):
    y = jax.lax.conv_general_dilated(x, w, stride, [(p, p) for p in padding], None, dilation, None, groups)
    return y + jnp.reshape(b, (-1, *[1] * (x.ndim - 2)))
""",
    "conv_transpose": """
def conv_transpose(x, w, b=0, *, stride, padding, dilation, output_padding, groups):
    axes = zip(w.shape[2:], padding, dilation, output_padding)
    edges = [(d * (k - 1) - p, d * (k - 1) - p + more) for k, p, d, more in axes]
    w = jnp.flip(jnp.concatenate(jnp.split(w, groups), 1).swapaxes(0, 1), range(2, x.ndim))
    y = jax.lax.conv_general_dilated(x, w, [1] * len(stride), edges, stride, dilation, None, groups)
    return y + jnp.reshape(b, (-1, *[1] * (x.ndim - 2)))
""",
    "max_pool": """
def max_pool(x, kernel, stride, padding, **_):
    edges = [(p, p) for p in (0, 0, *padding)]
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, *kernel), (1, 1, *stride), edges)
""",
    "avg_pool": """
def avg_pool(x, kernel, stride, padding, **_):
    edges = [(p, p) for p in (0, 0, *padding)]
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))  # JAX leaves that to its caller.
    sums = jax.lax.reduce_window(wide, 0.0, jax.lax.add, (1, 1, *kernel), (1, 1, *stride), edges)
    return (sums / int(np.prod(kernel))).astype(x.dtype)
""",
    "resize": "jax.image.resize({0}, {0}.shape[:2] + {size}, 'bilinear', antialias=False)",
    # Its default, E[x²] - E[x]², is documented as less stable.
    "layer_norm": "jax.nn.standardize({0}, epsilon={eps}, algorithm='stable') * {1} + {2}",
    "attention": """
def attention(q, k, v, mask=None, *, causal, scale):
    width = max(q.shape[3], v.shape[3])  # It takes one width for all three.
    widened = [jnp.pad(x, [(0, 0)] * 3 + [(0, width - x.shape[3])]).swapaxes(1, 2) for x in (q, k, v)]
    y = jax.nn.dot_product_attention(*widened, mask, scale=scale, is_causal=causal)
    return y.swapaxes(1, 2)[..., : v.shape[3]]
""",
    "bce_with_logits": "optax.sigmoid_binary_cross_entropy({0}, {1}).mean()",
    "huber_loss": "optax.huber_loss({0}, {1}, delta={delta}).mean()",
    "kl_div": "optax.kl_divergence({0}, {1}).sum() / len({0})",
}
LIMITS = {"ops": {**PLAIN_POOLS, "resize": {"fields": {"mode": ["bilinear"], "align_corners": [False]}}}}
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    leaves, constants, cotangents = jax.tree.map(jnp.asarray, (leaves, constants, cotangents))
    outputs, vjp = jax.vjp(lambda *leaves: forward(*leaves, *constants), *leaves)
    return outputs, vjp(cotangents)
"""
DERIVATIVES = {
    "jvp": """
def jvp(function, leaves, tangents):
    return {jit}(lambda *given: jax.jvp(function, *given)[1])(*jax.tree.map(tensor, (leaves, tangents)))
""",
    "hvp": """
def hvp(function, leaves, cotangent, tangents):
    gradient = lambda *leaves: jax.vjp(function, *leaves)[1](tensor(cotangent))
    product = lambda leaves, tangents: jax.vjp(gradient, *leaves)[1](tuple(tangents))
    return {jit}(product)(*jax.tree.map(tensor, (leaves, tangents)))
""",
}
JIT = "gradients = jax.jit(gradients, static_argnums=0)"
_BETAS = ("b1", "b2")
OPTIONS = {
    "sgd": spelling("momentum", "nesterov"),
    "adam": spelling("eps", "eps_root", "amsgrad", betas=_BETAS),
    "adamw": spelling("eps", "eps_root", "weight_decay", betas=_BETAS),
    "rmsprop": spelling(
        *("eps", "momentum", "centered", "nesterov", "initial_scale", "bias_correction"),
        alpha="decay",
        eps_inside_root="eps_in_sqrt",
    ),
    "adagrad": spelling("eps", "initial_accumulator_value"),
    "radam": spelling("eps", "eps_root", "threshold", betas=_BETAS),
    "nadam": spelling("eps", "eps_root", betas=_BETAS),
    "adadelta": spelling("rho", "eps", "weight_decay"),
    "adamax": spelling("eps", betas=_BETAS),
    "lion": spelling("weight_decay", betas=_BETAS),
    "adafactor": spelling(
        *("momentum", "min_dim_size_to_factor"),
        beta2_decay="-decay_rate",
        d="clipping_threshold",
        weight_decay="weight_decay_rate",
        scale_parameter="multiply_by_parameter_scale",
    ),
    "muon": spelling(
        "eps", "weight_decay", "nesterov", "ns_steps", momentum="beta", ns_coefficients="ns_coeffs"
    ),
}


def _optimizer(variant: str, case: OptimizerCase) -> str:
    spec = case.spec
    assert isinstance(spec, RuleSpec)
    options = spelled(spec.options, OPTIONS[spec.rule])
    rule = (
        "amsgrad" if options.pop("amsgrad", False) else "contrib.muon" if spec.rule == "muon" else spec.rule
    )
    lr, wide = options.pop("lr", OPTIMIZERS[spec.rule].lr), ""
    if (spec.rule, case.dtype) == ("adafactor", "float64"):  # Or it has its decay and momentum in float32.
        wide = f"decay_rate=np.float64({options.pop('decay_rate', 0.8)}), dtype_momentum=np.float64, "
    return optax_steps.source(case, f"optax.{rule}", lr, wide + keywords(options), jit=bool(variant))


def _arithmetic() -> str:
    import jax

    return jax_arithmetic(jax.numpy.zeros(0).device)


def adapter(name: str, variant: str, _: str) -> Adapter:
    features = ("seed", "repeat_backward", "set_lr", "compiles")
    hello = Hello(name, ALL_DTYPES, features=features, dialect="optax", rules=listed(OPTIONS), limits=LIMITS)
    gradients = GRADIENTS + JIT if variant else GRADIENTS
    derivatives = {name: text.format(jit="jax.jit" * bool(variant)) for name, text in DERIVATIVES.items()}
    return Adapter(
        hello,
        ("jax", "optax"),
        optax_steps.IMPORTS,
        OPS,
        gradients,
        partial(_optimizer, variant),
        optax_steps.CONTEXTS,
        derivatives,
        _arithmetic,
    )
