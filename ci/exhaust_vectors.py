"""Checks the CPU's vector code for float32 exp and log on all 2^32 inputs, against the functions that
ci/exhaust_float32.cpp has checked. Run by ci/exhaust, or with the names of some of them."""

import sys
from collections import Counter
from itertools import product

import numpy as np

from tapelaws.engine import _native

CHUNK = 2**18
DEVICES = {name: _native.cpu_device(name, 1, CHUNK) for name in _native.instruction_sets()}
WIDEST = DEVICES[_native.instruction_sets()[-1]]


def engines(function: str, x: np.ndarray, device: _native.Device = WIDEST) -> np.ndarray:
    return getattr(_native.Tape(device, True).constant(x), function)().value


def log_by_the_long_formula(x: np.ndarray) -> np.ndarray:
    """A zero sends the 256 elements around it that way."""
    return engines("log", np.pad(x.reshape(-1, 128), ((0, 0), (0, 1))))[:, :-1].ravel()


RIGHT = {
    "exp": lambda x: engines("exp", x.astype(np.float64)).astype(np.float32),
    "log": log_by_the_long_formula,
}

wrong, words = Counter[str](), np.arange(CHUNK, dtype=np.uint32)
with np.errstate(all="ignore"):
    for function, start in product(sys.argv[1:] or RIGHT, range(0, 2**32, CHUNK)):
        x = (words + np.uint32(start)).view(np.float32)
        right = RIGHT[function](x)
        for name, device in DEVICES.items():
            got = engines(function, x, device)
            differs = got.view(np.uint32) != right.view(np.uint32)
            wrong[f"{function}, {name}"] += int(
                np.count_nonzero(differs & ~(np.isnan(got) & np.isnan(right)))
            )
for name, count in wrong.items():
    print(f"{name}: {count} wrong of 2^32")
sys.exit(wrong.total() > 0)
