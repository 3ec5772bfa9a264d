"""A `log` in WGSL passes `certify` under the arithmetic `wgsl`, and fails under `ieee`.

`python ci/wgsl_log.py` needs `pip install wgpu`, and a Vulkan driver. Debian's mesa-vulkan-drivers has one
that runs on a CPU, lavapipe. The exit status is 0 if both verdicts are as said.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tapelaws.backends import from_ops
from tapelaws.model.tensors import Array

SHADER = """
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    let i = id.x;
    if (i < arrayLength(&y)) {{
        y[i] = {expression};
    }}
}}
"""


@cache
def device() -> Any:
    import wgpu

    return wgpu.gpu.request_adapter_sync().request_device_sync()


@cache
def pipeline(expression: str) -> tuple[Any, Any]:
    kinds = ("read-only-storage", "read-only-storage", "storage")
    entries = [{"binding": k, "visibility": "COMPUTE", "buffer": {"type": x}} for k, x in enumerate(kinds)]
    layout = device().create_bind_group_layout(entries=entries)
    module = device().create_shader_module(code=SHADER.format(expression=expression))
    return layout, device().create_compute_pipeline(
        layout=device().create_pipeline_layout(bind_group_layouts=[layout]),
        compute={"module": module, "entry_point": "main"},
    )


def computed(expression: str, a: Array, b: Array) -> Array:
    if not a.size:
        return a
    layout, kernel = pipeline(expression)
    upload = partial(device().create_buffer_with_data, usage="STORAGE|COPY_SRC")
    buffers = [upload(data=x.tobytes()) for x in (a, b, a)]
    entries = [{"binding": k, "resource": {"buffer": one}} for k, one in enumerate(buffers)]
    encoder = device().create_command_encoder()
    work = encoder.begin_compute_pass()
    work.set_pipeline(kernel)
    work.set_bind_group(0, device().create_bind_group(layout=layout, entries=entries))
    work.dispatch_workgroups(-(-a.size // 256))
    work.end()
    device().queue.submit([encoder.finish()])
    return np.frombuffer(device().queue.read_buffer(buffers[2]), np.float32).reshape(a.shape)


class Tensor(NamedTuple):
    value: Array
    sent: Callable[[Array], list[tuple[int, Array]]]
    """From its gradient, what reaches each leaf, which is known by the id of its value."""


def leaf(array: Array) -> Tensor:
    value = np.array(array)
    return Tensor(value, lambda g: [(id(value), g)])


def log(x: Tensor) -> Tensor:
    y = computed("log(a[i])", x.value, x.value)
    return Tensor(y, lambda g: x.sent(computed("a[i] / b[i]", g, x.value)))


def gradients(forward: Any, leaves: list[Tensor], cotangents: list[Array]) -> tuple[list[Any], list[Any]]:
    [output], [cotangent] = forward(*leaves), cotangents
    grads = dict(output.sent(cotangent))
    return [output.value], [grads.get(id(x.value)) for x in leaves]


backend = partial(from_ops, "wgsl-log", {"leaf": leaf, "log": log}, gradients, features=["seed"])
as_wgsl, as_ieee = backend(arithmetic="wgsl"), backend(arithmetic="ieee")


def certify(name: str, failures: str) -> int:
    command = [sys.executable, "-m", "tapelaws.cli", "certify", f"{__file__}:{name}", "--law", "op.log"]
    return subprocess.run([*command, "--seed", "0", "--failures", failures], check=False).returncode


if __name__ == "__main__":
    print("on", device().adapter.summary, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit([certify(name, folder) for name in ("as_wgsl", "as_ieee")] != [0, 1])
