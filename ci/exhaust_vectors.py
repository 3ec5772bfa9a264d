"""Checks the CPU's vector code for float32 exp on all 2^32 inputs, against the float64 function that
ci/exhaust_float32.cpp has checked. Run by ci/exhaust."""

import sys
from collections import Counter

import numpy as np

from tapelaws.engine import _native

CHUNK = 2**18
DEVICES = {name: _native.cpu_device(name, 1, CHUNK) for name in _native.instruction_sets()}


def exp(device: _native.Device, x: np.ndarray) -> np.ndarray:
    return _native.Tape(device, True).constant(x).exp().value


wrong, words = Counter[str](), np.arange(CHUNK, dtype=np.uint32)
with np.errstate(all="ignore"):
    for start in range(0, 2**32, CHUNK):
        x = (words + np.uint32(start)).view(np.float32)
        right = exp([*DEVICES.values()][-1], x.astype(np.float64)).astype(np.float32)
        for name, device in DEVICES.items():
            got = exp(device, x)
            differs = got.view(np.uint32) != right.view(np.uint32)
            wrong[name] += int(np.count_nonzero(differs & ~(np.isnan(got) & np.isnan(right))))
for name in DEVICES:
    print(f"exp, {name}: {wrong[name]} wrong of 2^32")
sys.exit(wrong.total() > 0)
