"""The engine declares NVIDIA's driver functions itself. This holds the declarations to NVIDIA's header."""

import os
import re
import subprocess
from importlib.metadata import distributions

import pytest

from support import ROOT

NATIVE = ROOT / "engine/native"
RUNTIMES = ("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12")
PRELUDE = """
#include <cuda.h>
#include <type_traits>
#include "cuda/driver.h"
using namespace tapelaws::cuda;

template <class A, class B>
constexpr bool alike = sizeof(A) == sizeof(B) && !std::is_floating_point_v<B>;
template <class... Ours, class... Theirs>
constexpr bool fits(int (*Driver::*)(Ours...), CUresult (*)(Theirs...)) {
  return (alike<Ours, Theirs> && ...);
}

#define SAME_PLACE(ours, theirs) static_assert(offsetof(KernelNode, ours) == offsetof(Node, theirs));
using Node = CUDA_KERNEL_NODE_PARAMS_v2;
static_assert(sizeof(KernelNode) == sizeof(Node));
SAME_PLACE(function, func) SAME_PLACE(grid, gridDimX) SAME_PLACE(block, blockDimX)
SAME_PLACE(shared_bytes, sharedMemBytes) SAME_PLACE(arguments, kernelParams)
"""


def errors_in(bindings):
    runtimes = [runtime for name in RUNTIMES for runtime in distributions(name=name)]
    if not runtimes:
        pytest.skip("needs nvidia-cuda-runtime")
    [header] = (file.locate() for file in runtimes[0].files if file.name == "cuda.h")
    # The header turns an old name into that of its newer version, but the driver exports both.
    source = PRELUDE + "".join(
        f"#undef {name}\nstatic_assert(fits(&Driver::{member}, {name}));\n" for member, name in bindings
    )
    command = [
        os.environ.get("CXX", "c++"),
        "-std=c++17",
        "-fsyntax-only",
        "-fno-access-control",
        "-xc++",
        "-",
    ]
    run = subprocess.run(
        [*command, f"-I{header.parent}", f"-I{NATIVE}"], input=source, text=True, capture_output=True
    )
    return run.stderr if run.returncode else None


def test_each_function_and_the_kernel_node_are_as_the_header_has_them():
    bindings = re.findall(r'bind\((\w+), "(\w+)"\)', (NATIVE / "cuda/driver.cpp").read_text())
    assert len(bindings) == 14
    assert errors_in(bindings) is None


@pytest.mark.parametrize("binding", [("instantiate", "cuGraphLaunch"), ("add_node", "cuGraphAddKernelNode")])
def test_a_planted_mismatch_is_reported(binding):
    assert errors_in([binding])
