"""tinygrad, in float32, on its default device. On a CPU it needs Clang."""

from tapelaws.backends.frameworks.adapter import (
    COMMON_OPS,
    Adapter,
    keywords,
    with_betas_apart,
    with_rates,
)
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS

OPS = {
    **COMMON_OPS,
    **{op: f"{{0}}.{op}()" for op in ("relu", "sqrt", "exp", "log", "tanh", "gelu", "softmax")},
    **{op: f"{{0}}.{op}({{axes}}, keepdim={{keepdims}})" for op in ("sum", "mean", "max")},
    "matmul_nt": "{0} @ {1}.transpose(-1, -2)",
    "transpose": "{0}.permute({axes})",
    "concat": "Tensor.cat({all}, dim={axis})",
    "index_select": "{0}[{leading}Tensor(np.array({indices}, np.int32))]",
    "where": "({0} != 0).where({1}, {2})",
    "layer_norm": "{0}.layernorm(eps={eps}) * {1} + {2}",
    "cross_entropy": "{0}.cross_entropy(Tensor(np.array({targets}, np.int32)))",
    "sigmoid": "{0}.sigmoid()",
    "conv": "Tensor.conv2d({all}, groups={groups}, stride={stride}, dilation={dilation}, padding={padding})",
}
IMPORTS = "from tinygrad import Tensor\n\n(Tensor([1.0]) + 1).realize()"
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    leaves, constants, [cotangent] = (list(map(Tensor, xs)) for xs in (leaves, constants, cotangents))
    leaves = [x if x.ndim else x.clone() for x in leaves]  # Equal 0-d tensors would be one constant.
    [output] = forward(*leaves, *constants)
    grads = output.gradient(*leaves, gradient=cotangent)
    return [output.numpy()], [g.numpy() for g in grads]
"""
# An optimizer needs a gradient for each of its parameters, so each parameter has one of its own.
STEPS = """
from tinygrad import Context
from tinygrad.nn import optim

params = [Tensor(p).realize() for p in params]
optimizers = [optim.{rule}([p], {options}) for p in params]
read = lambda: [p.numpy().copy() for p in params]

def step(grads):
    for p, g, optimizer in zip(params, grads, optimizers):
        if g is not None:
            p.grad = Tensor(g)
            with Context(TRAINING=1):
                optimizer.step()
"""
OPTIONS = {
    "sgd": ("momentum", "weight_decay"),
    "adam": ("betas", "eps"),
    "adamw": ("betas", "eps", "weight_decay"),
}


def _optimizer(case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    return STEPS.format(
        rule=OPTIMIZERS[case.spec.rule].title, options=keywords(with_betas_apart(case.spec.options))
    )


def adapter(name: str, *_: str) -> Adapter:
    hello = Hello(name, features=("seed", "compiles"), rules=with_rates(OPTIONS))
    return Adapter(hello, ("tinygrad",), IMPORTS, OPS, GRADIENTS, _optimizer)
