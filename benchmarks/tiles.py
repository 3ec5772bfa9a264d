"""Measures, on a GPU, the last two numbers of each row of TAPELAWS_TILES in kernels/arguments.h."""

import cupy
import numpy as np

from tapelaws.engine import _native
from tapelaws.engine.devices import gpu

DEPTH = 2048
WALK_WORDS = 33


def nanoseconds_a_step(rows, columns, threads, tiles_a_processor):
    down, across = gpu().processors, tiles_a_processor
    m, n = down * rows, across * columns
    arrays = [cupy.random.rand(*shape, dtype="f") for shape in ((m, n), (m, DEPTH), (DEPTH, n))]
    one_batch = [1, 1, *[0] * (WALK_WORDS - 2)]
    words = np.array([*(array.data.ptr for array in arrays), 1, m, n, DEPTH, DEPTH, 1, n, 1, *one_batch])
    kernel = gpu()._module.get_function(f"matmul_fast_{rows}x{columns}_float32")
    events = [cupy.cuda.Event() for _ in range(20)]
    for event in events:
        kernel((down * across,), (threads,), (words.view(f"V{words.nbytes}"),))
        event.record()
    events[-1].synchronize()
    return np.median(list(map(cupy.cuda.get_elapsed_time, events, events[1:]))) * 1e6 / DEPTH / across


for dtype, rows, columns, _, threads in _native.matmul_tiles():
    if dtype == "float32":
        alone, shared = (nanoseconds_a_step(rows, columns, threads, tiles) for tiles in (1, 48))
        print(f"{rows} x {columns}: {alone:.1f} ns alone, {shared:.1f} ns shared")
