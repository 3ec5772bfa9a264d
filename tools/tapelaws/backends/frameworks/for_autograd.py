"""HIPS autograd: the ops that NumPy has."""

from tapelaws.backends.frameworks.adapter import Adapter, numpy_ops
from tapelaws.model.backend import Hello
from tapelaws.model.tensors import DTYPES

OPS = {
    **numpy_ops("anp"),
    "relu": "anp.where({0} > 0, {0}, 0)",
    "index_select": "{0}[{leading}np.array({indices}, np.int64)]",
    "stop_gradient": "autograd.tracer.getval({0})",
    "sort": "-anp.sort(-{0}) if {descending} else anp.sort({0})",
    "pad": """
def pad(x, axis, before, after, mode, value):
    widths = [(before, after) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)]
    return anp.pad(x, widths, mode, constant_values=value)
""",
    "erf": "special().erf({0})",
    "sigmoid": "special().expit({0})",
    "logsumexp": "special().logsumexp({0}, {axes}, keepdims={keepdims})",
}
LIMITS = {"ops": {"sort": {"max_rank": 1}, "pad": {"fields": {"mode": ["constant"]}}}}
IMPORTS = """import autograd
import autograd.builtins
import autograd.numpy as anp

tensor = np.asarray

def special():
    import scipy  # Only three ops need it.
    import autograd.scipy.special

    return autograd.scipy.special
"""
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
    hello = Hello(name, (*DTYPES, "float16"), features=("seed", "repeat_backward", "strided"), limits=LIMITS)
    return Adapter(hello, ("autograd",), IMPORTS, OPS, GRADIENTS, derivatives=DERIVATIVES)
