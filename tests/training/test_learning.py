"""That the model learns, as the same model in PyTorch does, and in constant memory."""

import math
import platform
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from support import output_of
from tapelaws import backends
from tapelaws.drivers import gpt
from tapelaws.model.training_cases import Settings, TrainingCase


@pytest.fixture(scope="module")
def text():
    """Two megabytes of Python's standard library."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    ids = np.frombuffer(b"".join(path.read_bytes() for path in sources)[: 2 * 2**20], np.uint8)
    assert ids.size == 2 * 2**20
    return ids


def losses_in_torch(settings, ids, steps):
    torch = pytest.importorskip("torch")
    nn = torch.nn.functional
    w = {
        name: torch.tensor(value, requires_grad=True) for name, value in gpt.initial_weights(settings).items()
    }
    optimizers = [
        torch.optim.AdamW([p for p in w.values() if p.ndim == 2], betas=(0.9, 0.95), weight_decay=0.1),
        torch.optim.Adam([p for p in w.values() if p.ndim != 2], betas=(0.9, 0.95)),
    ]

    def linear(name, x):
        return nn.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(name, x):
        return nn.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def logits(inputs):
        x = nn.embedding(inputs, w["tokens"]) + w["positions"]
        for k in range(settings.layers):
            h = norm(f"{k}.attention_norm", x)
            heads = [
                linear(f"{k}.{name}", h).unflatten(2, (settings.heads, -1)).transpose(1, 2)
                for name in ("query", "key", "value")
            ]
            x = x + linear(
                f"{k}.mix", nn.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
            )
            x = x + linear(
                f"{k}.down", nn.gelu(linear(f"{k}.up", norm(f"{k}.mlp_norm", x)), approximate="tanh")
            )
        return linear("head", norm("norm", x))

    shape = (steps, settings.batch_size, settings.context + 1)
    for step, batch in enumerate(torch.tensor(ids[: math.prod(shape)].reshape(shape), dtype=torch.int64)):
        fall = (step - settings.warmup_steps) / (settings.schedule_steps - settings.warmup_steps)
        share = (step + 1) / settings.warmup_steps if fall < 0 else 0.55 + 0.45 * math.cos(math.pi * fall)
        loss = nn.cross_entropy(logits(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(w.values(), settings.clip)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = settings.lr * share
            optimizer.step()
            optimizer.zero_grad()
        yield loss.item()


@pytest.mark.parametrize("settings", [Settings(), Settings(warmup_steps=10, schedule_steps=50)])
def test_50_steps_follow_pytorch(text, settings):
    ours = backends.load("cpu").run(TrainingCase(text[:50_000].tolist(), settings, 50)).losses
    error = np.abs(np.subtract(ours, list(losses_in_torch(settings, text, 50)))).max()
    print(f"largest difference in loss: {error:.2g}")
    assert error < 1e-3


@pytest.mark.slow
def test_the_loss_falls_well_below_the_unigram_entropy(text):
    shares = np.unique(text, return_counts=True)[1] / text.size
    entropy = -(shares * np.log(shares)).sum()
    settings = Settings(batch_size=32, schedule_steps=1000)
    late = np.mean(backends.load("cpu").run(TrainingCase(text.tolist(), settings, 1000)).losses[-100:])
    print(f"loss {late:.3f} on text not yet seen, unigram entropy {entropy:.3f}")
    assert late < 0.7 * entropy


@pytest.mark.slow
def test_memory_stays_flat_over_2000_steps(tmp_path):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("this needs /proc and malloc_trim")
    code = f"""
import ctypes
from tapelaws.cli.main import main
from tapelaws.training.progress import Progress
def show(self, step, loss):
    if step in (250, 2000):
        ctypes.CDLL(None).malloc_trim(0)  # Or a checkpoint's freed megabyte comes and goes.
        print(open("/proc/self/statm").read().split()[1])
Progress.show = show
main(["train", "--out", {str(tmp_path)!r}, "--steps", "2000"])
"""
    early, late = map(int, output_of(code).split()[:2])
    print(f"resident pages: {early} at step 250, {late} at step 2000")
    assert late < 1.02 * early
