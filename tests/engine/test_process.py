"""The CPU engine in a process of its own: depth, memory, settings, threads and forks."""

import os
import sys

import pytest

from support import output_of, python
from tapelaws.engine import _native

MILLION = """
import re, threading
from tapelaws.engine import Tape

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

def chain(length):
    x = y = Tape().leaf(1.0)
    for _ in range(length):
        y = y + x
    y.backward()
    return int(x.grad)

def main():
    start = peak()
    grads = [chain(1_000_000)]
    once = peak() - start
    grads += [chain(1_000_000) for _ in range(3)]
    print(set(grads), peak() - start < 1.5 * once)

threading.stack_size(256 * 1024)
thread = threading.Thread(target=main)
thread.start()
thread.join()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.measures_memory
def test_a_million_nodes_sweep_and_free_on_a_small_stack():
    assert output_of(MILLION) == "{1000001} True"


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 20e9, reason="needs 9 GB")
@pytest.mark.measures_memory
@pytest.mark.slow
def test_a_tensor_of_more_than_2_to_the_31_elements():
    code = """
import numpy as np
from tapelaws.engine import Tape
rows = np.zeros((2**15 + 1, 1), np.float32)
rows[-1] = 3
wide = Tape("fast").leaf(rows) * np.ones(2**16, np.float32)
print(wide.value.size > 2**31, wide.value[-1, -1], wide.sum().value, wide.sum(1).value[-1])
"""
    assert output_of(code) == "True 3.0 196608.0 196608.0"


def test_python_threads_and_a_fork_share_the_engine():
    code = """
import os, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from tapelaws.engine import Tape

def total(_):
    return float((Tape().leaf(np.ones(2**18)) * 2.0).sum().value)

with ThreadPoolExecutor(4) as pool:
    print(set(pool.map(total, range(50))), flush=True)
if os.fork() == 0:
    os._exit(0 if total(0) == 2**19 else 1)
print(os.wait()[1])
"""
    assert output_of(code, TAPELAWS_THREADS="3").split() == ["{524288.0}", "0"]


def test_the_settings_cap_the_instruction_set_and_the_threads():
    code = "from tapelaws.engine import devices; print(devices.instruction_set(), devices.thread_count())"
    assert output_of(code, TAPELAWS_ISA="portable", TAPELAWS_THREADS="5") == "portable 5"
    assert (
        output_of(code, TAPELAWS_ISA="avx512", TAPELAWS_THREADS="1") == f"{_native.instruction_sets()[-1]} 1"
    )


@pytest.mark.parametrize(
    ("name", "setting"), [("TAPELAWS_ISA", "avx"), ("TAPELAWS_THREADS", "0"), ("TAPELAWS_THREADS", "two")]
)
def test_a_bad_setting_is_named(name, setting):
    run = python("-m", "tapelaws.cli", "check", **{name: setting})
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert name in run.stderr
    assert repr(setting) in run.stderr
