"""Fine-tunes published models through `convert`. It downloads them, and needs `transformers`.

`python ci/published_models.py losses [MODEL...]`: 20 steps with dropout off, beside PyTorch.
`python ci/published_models.py digests [MODEL...]`: 3 steps with dropout on, on each path of the CPU.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tapelaws.bench.torch_modules import LossOf
from tapelaws.engine import _native
from tapelaws.engine.optim import AdamW
from tapelaws.pytorch import convert

MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "resnet-50": "microsoft/resnet-50",
}
DROPOUTS = {"distilgpt2": ("resid_pdrop", "embd_pdrop", "attn_pdrop"), "smollm2": ("attention_dropout",)}
TOLERANCE = 1e-3
LR = 1e-5


def loaded(name: str, dropout: float) -> Any:
    kind = "AutoModelForImageClassification" if name == "resnet-50" else "AutoModelForCausalLM"
    settings = dict.fromkeys(DROPOUTS.get(name, ()), dropout)
    model = getattr(transformers, kind).from_pretrained(MODELS[name], use_kernels=False, **settings)
    return LossOf(model).float().train()


def batch(name: str, step: int, dtype: str) -> tuple[Any, Any]:
    """Random pixels and labels, or the bytes of our licence as token ids."""
    generator = np.random.default_rng(step)
    if name == "resnet-50":
        images = generator.random((4, 3, 64, 64), np.float32) * 2 - 1
        return torch.from_numpy(images.astype(dtype)), torch.from_numpy(generator.integers(1000, size=4))
    text = np.frombuffer((Path(__file__).parent.parent / "LICENSE").read_bytes() * 2, np.uint8)
    ids = torch.from_numpy(text[64 * step :][:64].astype(np.int64).reshape(2, 32))
    return ids, ids


def trained(model: Any, optimizer: Any, name: str, steps: range, dtype: str = "float32") -> list[float]:
    losses = []
    for step in steps:
        loss = model(*batch(name, step, dtype))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(float(loss.detach() if torch.is_tensor(loss) else loss))
    return losses


def distance(name: str, dtype: str) -> tuple[float, np.ndarray]:
    """Of our losses from PyTorch's, and those."""
    module = loaded(name, 0.0).to(getattr(torch, dtype))
    model, optimizer = convert(module), torch.optim.AdamW(module.parameters(), LR, fused=True)
    ours = np.array(trained(model, AdamW(model.parameters, LR), name, range(20), dtype))
    theirs = np.array(trained(module, optimizer, name, range(20), dtype))
    worst = float(abs(ours - theirs).max())
    print(f"{name}, {dtype}: from {ours[0]:.4f} to {ours[-1]:.4f}, {worst:.1e} from PyTorch", flush=True)
    return worst, theirs


def follows_pytorch(name: str) -> bool:
    """A model may magnify roundings so much that PyTorch in float32 does not follow itself in float64."""
    worst, theirs = distance(name, "float32")
    if worst <= TOLERANCE:
        return True
    worst_in_float64, exact = distance(name, "float64")
    print(f"{name}: PyTorch's float32 is {(own := abs(theirs - exact).max()):.1e} from its float64")
    return bool(worst_in_float64 <= TOLERANCE and worst <= own)


def digest(name: str, resumes: bool) -> str:
    model = convert(loaded(name, 0.1), seed=1)
    optimizer = AdamW(model.parameters, LR)
    trained(model, optimizer, name, range(2))
    if resumes:
        with tempfile.TemporaryDirectory() as folder:
            torch.save(model.state_dict(), f"{folder}/model.pt")
            optimizer.save(f"{folder}/optimizer")
            model = convert(loaded(name, 0.1))
            model.load_state_dict(torch.load(f"{folder}/model.pt"))
            optimizer = AdamW(model.parameters, LR)
            optimizer.load(f"{folder}/optimizer")
    trained(model, optimizer, name, range(2, 3))
    total = hashlib.sha256()
    for tensor in model.state_dict().values():
        total.update(tensor.numpy().tobytes())
    return total.hexdigest()[:16]


def has_one_digest(name: str) -> bool:
    settings = [{"TAPELAWS_THREADS": "1"}, {"ATEN_CPU_CAPABILITY": "default"}]
    settings += [{"TAPELAWS_ISA": one} for one in _native.instruction_sets()[:-1]]
    found = set()
    for how, setting in [("resumed", {}), *(("whole", one) for one in settings)]:
        environment = {**os.environ, "TAPELAWS_THREADS": "2", **setting}
        found.add(
            one := subprocess.check_output([sys.executable, __file__, how, name], env=environment, text=True)
        )
        print(name, one.strip(), how, setting, flush=True)
    return len(found) == 1


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    _, task, *names = sys.argv
    if task in ("whole", "resumed"):
        print(digest(names[0], task == "resumed"))
    else:
        check = {"losses": follows_pytorch, "digests": has_one_digest}[task]
        sys.exit(sum(not check(name) for name in names or MODELS))
