"""Each op's value, with its VJP beside it."""

from collections.abc import Mapping

from tapelaws.reference.ops import cells, layers, movement, reductions
from tapelaws.reference.ops.rule import Rule

RULES: Mapping[str, Rule] = {
    "leaf": movement.source,
    "constant": movement.source,
    "add": cells.add,
    "sub": cells.sub,
    "mul": cells.mul,
    "div": cells.div,
    "neg": cells.neg,
    "relu": cells.relu,
    "sqrt": cells.sqrt,
    "exp": cells.exp,
    "log": cells.log,
    "tanh": cells.tanh,
    "gelu": cells.gelu,
    "pow": cells.pow_,
    "sum": reductions.sum_,
    "mean": reductions.mean,
    "max": reductions.max_,
    "matmul": reductions.matmul,
    "matmul_nt": reductions.matmul_nt,
    "reshape": movement.reshape,
    "transpose": movement.transpose,
    "slice": movement.slice_,
    "concat": movement.concat,
    "index_select": movement.index_select,
    "softmax": layers.softmax,
    "layer_norm": layers.layer_norm,
    "mse_loss": layers.mse_loss,
    "cross_entropy": layers.cross_entropy,
}
