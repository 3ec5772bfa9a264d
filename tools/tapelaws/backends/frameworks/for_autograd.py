"""HIPS autograd: the ops that NumPy has."""

from tapelaws.backends.frameworks.phrasebook import Phrasebook, numpy_ops
from tapelaws.model.backend import Hello
from tapelaws.model.tensors import DTYPES

OPS = {
    **numpy_ops("anp"),
    "relu": "anp.where({0} > 0, {0}, 0)",
    "index_select": "{0}[{leading}np.array({indices}, np.int64)]",
}
IMPORTS = "import autograd\nimport autograd.builtins\nimport autograd.numpy as anp"
GRADIENTS = """
def gradients(forward, leaves, constants, seeds):
    function = lambda leaves: autograd.builtins.list(forward(*leaves, *constants))
    vjp, outputs = autograd.make_vjp(function)(leaves)
    return outputs, [np.asarray(g, x.dtype) for g, x in zip(vjp(seeds), leaves)]  # It may compute in float64.
"""


def phrasebook(name: str, *_: str) -> Phrasebook:
    hello = Hello(name, DTYPES, features=("seed", "repeat_backward", "strided"))
    return Phrasebook(hello, ("autograd",), IMPORTS, OPS, GRADIENTS)
