"""A converted model's weights have the same bits however it is run."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest

from tapelaws.engine import _native, tape
from tapelaws.engine.optim import AdamW
from tapelaws.pytorch import convert

torch = pytest.importorskip("torch")

from tapelaws.bench.torch_modules import built  # noqa: E402

ON_RECORD = {"llama": "70486993c5407693", "cnn": "6e5463da9f61f690"}


def digest(architecture, device="cpu"):
    generator = np.random.default_rng(0)
    if architecture == "llama":
        module = built("llama", 1, 16, 2, 1, 16)
        module.norm = torch.nn.Sequential(module.norm, torch.nn.Dropout(0.1))
    else:
        module = built("cnn", 2, 16)
        module.body.insert(2, torch.nn.Dropout2d(0.2))
    model = convert(module, device=device, seed=7)
    optimizer = AdamW(model.parameters, 0.01)
    for _ in range(2):
        ids, images = generator.integers(16, size=(2, 2, 5)), generator.random((2, 3, 6, 6), np.float32)
        model(*(ids if architecture == "llama" else (images, ids[0, :, 0]))).backward()
        optimizer.step()
        optimizer.zero_grad()
    return hashlib.sha256(b"".join(x.numpy().tobytes() for x in model.state_dict().values())).hexdigest()[:16]


@pytest.mark.parametrize("architecture", ON_RECORD)
def test_on_each_device(architecture, device):
    assert digest(architecture, device) == ON_RECORD[architecture]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
@pytest.mark.parametrize("architecture", ON_RECORD)
def test_on_each_path_of_the_cpu(architecture, instruction_set, threads, monkeypatch):
    sharing_everything = _native.cpu_device(instruction_set, threads, 1)
    monkeypatch.setattr(tape, "device_named", lambda _: sharing_everything)
    assert digest(architecture) == ON_RECORD[architecture]


def test_without_pytorchs_vector_code():
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": "default"}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    assert printed.split() == list(ON_RECORD.values())


if __name__ == "__main__":
    print(*map(digest, ON_RECORD))
