"""No call from Python may crash the interpreter, so each of these runs in one of its own."""

from support import output_of

JUNK = """
import copy, gc, itertools, pickle, warnings
import numpy as np
from tapelaws.engine import Parameter, Tape, optim

warnings.simplefilter("ignore")

class Meddler:
    '''An array whose conversion drops tensors, and uses the tape that is converting it.'''
    def __array__(self, *_, **__):
        spare.clear(), gc.collect()
        return (x + 1.0).value
    __index__ = __array__

tape, w = Tape(), Parameter(np.ones((2, 2), "f"))
x = tape.leaf(w)
spare = [x * 2.0 for _ in range(3)]
Tensor = type(x)
junk = [
    None, -1, 2**62, 2**70, float("nan"), "text", [], [2**62, 2**62], [[1], [1, 2]], {x: None},
    {x: x}, object(), np.ones((2, 2)), np.ones(2, "f2"), np.ones((0, 2), "f"),
    np.ones((1,) * 9, "f"), np.ones((2, 2), ">f4"), x, w, tape, Tape().leaf(1.0), Meddler(),
    *(kind.__new__(kind) for kind in (Tape, Tensor, Parameter)),
]
calls, special = 0, ("init", "array", "dlpack", "repr", "len", "radd", "pow")
for target in (x, tape, w, optim.Adam([w]), optim.GradScaler(), *junk[-3:]):
    for name in dir(target):
        if (name.startswith("_") and name[2:-2] not in special) or name in ("save", "load"):
            continue
        for count in range(4):
            for arguments in itertools.product(junk if count < 3 else junk[::4], repeat=count):
                calls += 1
                try:
                    member = getattr(target, name)
                    member(*arguments) if callable(member) else setattr(target, name, *arguments)
                except Exception:
                    pass
    for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
        try:
            duplicate(target)
        except Exception:
            pass
print(calls > 50_000, (Tape().leaf(2.0) * 3.0).value)
"""


def test_any_method_with_any_arguments():
    assert output_of(JUNK) == "True 6.0"


def test_a_dropped_tape_and_a_dropped_parameter():
    code = """
import gc
import numpy as np
from tapelaws.engine import Parameter, Tape
x = Tape().leaf(Parameter(np.full(99, 3, "f")))
y, shared = (x * x).sum(), np.from_dlpack(x)
gc.collect()
y.backward()
grad = x.grad
del x, y
others = [Tape().leaf(np.zeros(99, "f")) for _ in range(9)]
print(set(grad.tolist()), set(shared.tolist()))
"""
    assert output_of(code) == "{6.0} {3.0}"


def test_threads_that_record_drop_replay_and_sweep_on_one_tape():
    code = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from tapelaws.engine import Tape

class Slow:
    def __array__(self, *_, **__):
        time.sleep(0)
        return np.ones(99, "f")

sys.setswitchinterval(1e-6)
x = (tape := Tape()).leaf(np.ones(99, "f"))

def work(k):
    y = (x * Slow() + x).relu()
    y.backward(Slow())
    tape.replay({x: Slow()})
    return float(y.sum().value)

with ThreadPoolExecutor(4) as pool:
    print(set(pool.map(work, range(200))))
"""
    assert output_of(code) == "{198.0}"
