"""Compiles the kernels with NVRTC, which needs no GPU.

CuPy must not do this: it appends `-ftz=true` to the caller's options, which flushes subnormals.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cuda.bindings import nvrtc

from tapelaws.engine.cuda.source import MAIN
from tapelaws.model.refusals import Unavailable

OPTIONS = ("--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--std=c++17")
# Volta. The kernels take their arguments as `__grid_constant__`, which older cards lack.
OLDEST_CAPABILITY = 70


@dataclass(frozen=True)
class Compiled:
    ptx: str
    cubin: bytes
    log: str


def version() -> tuple[int, ...]:
    try:
        return tuple(_checked(nvrtc.nvrtcVersion()))
    except RuntimeError as error:
        raise Unavailable(f"NVRTC cannot be loaded: {str(error).splitlines()[0]}") from None


def capabilities() -> list[int]:
    """Those that the kernels can be compiled for, each as ten times the compute capability."""
    version()  # It says so if NVRTC is missing.
    [supported] = _checked(nvrtc.nvrtcGetSupportedArchs())
    return sorted(capability for capability in supported if capability >= OLDEST_CAPABILITY)


def architecture_of(capability: int) -> str:
    """Raises `Unavailable` for a card that this NVRTC cannot serve, and says which one can."""
    if capability in capabilities():
        return f"sm_{capability}"
    if capability < OLDEST_CAPABILITY:
        advice = f"the oldest that tapelaws runs on is {OLDEST_CAPABILITY / 10}"
    elif capability < capabilities()[0]:
        advice = "install the extra 'cuda12' in place of 'cuda'"
    else:
        advice = f"it needs a newer NVRTC than {'.'.join(map(str, version()))}"
    raise Unavailable(f"this GPU has compute capability {capability / 10}; {advice}")


def compile_kernels(
    sources: Mapping[str, bytes], architecture: str, options: tuple[str, ...] = OPTIONS
) -> Compiled:
    names = [name.encode() for name in sources]
    [program] = _checked(
        nvrtc.nvrtcCreateProgram(sources[MAIN], MAIN.encode(), len(names), list(sources.values()), names)
    )
    try:
        flags = [flag.encode() for flag in (*options, f"--gpu-architecture={architecture}")]
        [status] = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise Unavailable(f"NVRTC cannot compile the kernels for {architecture}: {log}")
        return Compiled(_output(program, "PTX").rstrip(b"\0").decode(), _output(program, "CUBIN"), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: Any, kind: str) -> bytes:
    [size] = _checked(getattr(nvrtc, f"nvrtcGet{kind}Size")(program))
    content = bytearray(size)
    _checked(getattr(nvrtc, f"nvrtcGet{kind}")(program, content))
    return bytes(content)


def _checked(answer: tuple[Any, ...]) -> list[Any]:
    status, *results = answer
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise Unavailable(f"NVRTC failed: {status.name}")
    return results
