"""The source that takes a PyTorch optimizer through an optimizer case."""

from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.refusals import Unsupported

IMPORTS = """import contextlib

import torch
import torch.nn.functional as F

device = torch.empty(0, device={device!r}).device
integers = lambda listed: torch.tensor(listed, dtype=torch.int64, device=device)

def tensor(array):
    is_bfloat16 = array.dtype.name == "bfloat16"  # It crosses as bits, in both directions.
    source = torch.from_numpy(array.view(np.int16) if is_bfloat16 else array)
    source = source.view(torch.bfloat16) if is_bfloat16 else source
    return torch.empty_strided(source.shape, source.stride(), dtype=source.dtype, device=device).copy_(source)

def to_numpy(t):
    if t is not None and t.dtype == torch.bfloat16:
        return t.detach().clone().view(torch.int16).numpy(force=True).view("bfloat16")
    return t if t is None else t.detach().clone().numpy(force=True)

@contextlib.contextmanager
def default_dtype(dtype):  # Optimizers keep their scalars in it.
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)
"""
CONTEXTS = {"float64": "default_dtype(torch.float64)"}
STEPS = """
params = [tensor(p).requires_grad_() for p in params]
build = lambda: {maker}({groups}, {options})
read = lambda: [to_numpy(p) for p in params]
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
FEATURES = ("groups", "scaler", "strided_params", *CALLS)


def source(case: OptimizerCase, maker: str, options: str) -> str:
    spec, groups, start = case.spec, [], 0
    assert isinstance(spec, RuleSpec)
    steps = [call.argument for call in case.calls if call.name == "grads"]
    if case.scaler and ("min_scale" in case.scaler or any(all(g is None for g in grads) for grads in steps)):
        raise Unsupported("PyTorch's scaler has no floor, and takes no step without gradients")
    for size, lr in spec.groups or ():
        groups.append(f"dict(params=params[{start}:{start + size}], lr={lr!r})")
        start += size
    text = STEPS.format(
        maker=maker,
        groups=f"[{', '.join(groups)}]" if groups else "params",
        options=options,
        step=SCALED_STEP if case.scaler else "optimizer.step()",
    )
    used = {call.name for call in case.calls}
    text += "".join(source for name, source in CALLS.items() if name in used)
    if case.scaler:
        if "reload" in used:
            text += RELOAD_SCALER  # It goes on with `reload`, which is the last of CALLS.
        text += SCALER.format(**case.scaler)
    return text
