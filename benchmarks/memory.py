"""Peak memory for a chain of small nodes, ours and PyTorch's, each in a fresh process. Linux only."""

import subprocess
import sys

CHAIN = r"""
import re, sys
def peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
{setup}
before, y = peak(), x
for _ in range(int(sys.argv[1]) // 2):
    y = y * x + x
y.sum().backward()
print(peak() - before)
"""
SETUPS = {
    "tapelaws": "from tapelaws.engine import Tape; x = Tape('fast').leaf([0.5] * 4)",
    "torch": "import torch; x = torch.full((4,), 0.5, requires_grad=True); x.sum().backward()",
}

for nodes in (100_000, 1_000_000):
    ours, theirs = (
        int(subprocess.check_output([sys.executable, "-c", CHAIN.format(setup=setup), str(nodes)])) / nodes
        for setup in SETUPS.values()
    )
    sizes = f"{ours:.0f} bytes a node against {theirs:.0f}"
    print(f"{nodes:,} nodes: {ours / theirs:.2f} of PyTorch's memory ({sizes})")
