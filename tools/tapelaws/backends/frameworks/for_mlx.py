"""MLX, in float32, on its default device."""

from tapelaws.backends.frameworks.adapter import Adapter, keywords, numpy_ops, with_rates
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS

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
    "conv": "(lambda x, w, b=0: mx.moveaxis(b + mx.conv_general(mx.moveaxis(x, 1, -1), "
    "mx.moveaxis(w, 1, -1), {stride}, {padding}, {dilation}, groups={groups}), -1, 1))({all})",
}
IMPORTS = "import mlx.core as mx\nimport mlx.nn as nn\nimport mlx.optimizers"
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    leaves, constants, cotangents = (list(map(mx.array, xs)) for xs in (leaves, constants, cotangents))
    return mx.vjp(lambda *leaves: forward(*leaves, *constants), leaves, cotangents)
"""
# An optimizer counts steps for all its parameters together, so each parameter has one of its own.
STEPS = """
params = [mx.array(p) for p in params]
optimizers = [mlx.optimizers.{rule}({lr!r}, {options}) for p in params]
read = lambda: [np.array(p) for p in params]

def step(grads):
    for k, g in enumerate(grads):
        if g is not None:
            params[k] = optimizers[k].apply_gradients(dict(p=mx.array(g)), dict(p=params[k]))["p"]

def set_lr(lr):
    for optimizer in optimizers:
        optimizer.learning_rate = lr
"""
OPTIONS = {
    "sgd": ("momentum", "weight_decay", "dampening", "nesterov"),
    "adam": ("betas", "eps", "bias_correction"),
    "adamw": ("betas", "eps", "weight_decay", "bias_correction"),
    "rmsprop": ("alpha", "eps"),
    "adagrad": ("eps",),
}


def _optimizer(case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    rule, options = OPTIMIZERS[case.spec.rule], dict(case.spec.options)
    return STEPS.format(rule=rule.title, lr=options.pop("lr", rule.lr), options=keywords(options))


def adapter(name: str, *_: str) -> Adapter:
    rules = with_rates(OPTIONS)
    hello = Hello(name, features=("seed", "set_lr"), dialect="mlx", rules=rules)
    return Adapter(hello, ("mlx",), IMPORTS, OPS, GRADIENTS, _optimizer)
