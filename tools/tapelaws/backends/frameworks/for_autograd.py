"""HIPS autograd: the ops that NumPy has."""

from tapelaws.backends.frameworks.adapter import Adapter, numpy_ops
from tapelaws.model.backend import Hello
from tapelaws.model.tensors import DTYPES

OPS = {
    **numpy_ops("anp"),
    "relu": "anp.where({0} > 0, {0}, 0)",
    "index_select": "{0}[{leading}np.array({indices}, np.int64)]",
}
IMPORTS = "import autograd\nimport autograd.builtins\nimport autograd.numpy as anp\n\ntensor = np.asarray"
GRADIENTS = """
def gradients(forward, leaves, constants, cotangents):
    function = lambda leaves: autograd.builtins.list(forward(*leaves, *constants))
    vjp, outputs = autograd.make_vjp(function)(leaves)
    return outputs, [np.asarray(g, x.dtype) for g, x in zip(vjp(cotangents), leaves)]  # Or float64.
"""
DERIVATIVES = {
    "jvp": """
def jvp(function, leaves, tangents):
    y, tangent = autograd.make_jvp(lambda leaves: function(*leaves))(leaves)(tangents)
    return np.asarray(tangent, y.dtype)
""",
    "hvp": """
def hvp(function, leaves, cotangent, tangents):
    gradient = lambda leaves: autograd.make_vjp(lambda leaves: function(*leaves))(leaves)[0](cotangent)
    products = autograd.make_vjp(gradient)(leaves)[0](tangents)
    return [np.asarray(part, x.dtype) for part, x in zip(products, leaves)]
""",
}


def adapter(name: str, *_: str) -> Adapter:
    hello = Hello(name, DTYPES, features=("seed", "repeat_backward", "strided"))
    return Adapter(hello, ("autograd",), IMPORTS, OPS, GRADIENTS, derivatives=DERIVATIVES)
