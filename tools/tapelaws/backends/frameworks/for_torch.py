"""PyTorch, with its plain, foreach or fused optimizers, on any device."""

from functools import partial

from tapelaws.backends.frameworks.adapter import COMMON_OPS, Adapter, keywords
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import DTYPES

_COMPARISONS = {"less": "lt", "less_equal": "le", "equal": "eq"}
OPS = {
    **COMMON_OPS,
    **{op: f"{{0}}.{op}()" for op in ("relu", "sqrt", "exp", "log", "tanh")},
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
    "cross_entropy": "F.cross_entropy({0}, integers({targets}))",
    "sigmoid": "{0}.sigmoid()",
    "rms_norm": "F.rms_norm({0}, {1}.shape, {1}, {eps})",
    "conv": "[F.conv1d, F.conv2d][{0}.ndim - 3]({all}, stride={stride}, padding={padding}, "
    "dilation={dilation}, groups={groups})",
}
IMPORTS = """import contextlib

import torch
import torch.nn.functional as F

device = torch.empty(0, device={device!r}).device
integers = lambda listed: torch.tensor(listed, dtype=torch.int64, device=device)

def tensor(array):
    source = torch.from_numpy(array)
    return torch.empty_strided(source.shape, source.stride(), dtype=source.dtype, device=device).copy_(source)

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
    read = lambda t: t if t is None else t.numpy(force=True)
    return [read(y) for y in outputs], [read(x.grad) for x in leaves]
"""
STEPS = """
params = [tensor(p).requires_grad_() for p in params]
build = lambda: torch.optim.{rule}({groups}, {options})
read = lambda: [p.numpy(force=True).copy() for p in params]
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
    features = ("seed", "repeat_backward", "strided", "groups", "scaler", "strided_params", *CALLS)
    hello = Hello(name, DTYPES, features=features, rules=rules)
    imports, contexts = IMPORTS.format(device=device), {"float64": "default_dtype(torch.float64)"}
    return Adapter(hello, ("torch",), imports, OPS, GRADIENTS, partial(_optimizer, variant), contexts)
