"""A bool is never read as an index, an axis or an extent."""

import numpy as np
import pytest

from support import leaf
from tapelaws import ops
from tapelaws.engine import Parameter, Tape, jvp
from tapelaws.engine.optim import SGD
from tapelaws.model import InvalidArgument, Node, TapeCase

ONES = np.ones((2, 2), np.float32)
TAKING_ONE = [
    lambda x, n: x.index_select(n, [0]),
    lambda x, n: x.index_select(0, [0, n]),
    lambda x, n: x.index_select(0, iter([n])),
    lambda x, n: x.sum(n),
    lambda x, n: x.max([n]),
    lambda x, n: x.reshape(4, n),
    lambda x, n: x.transpose([n, 0]),
    lambda x, n: x.broadcast_to([n, 2, 2]),
    lambda x, n: x.slice(0, 0, n),
    lambda x, n: x.concat(x, axis=n),
    lambda x, n: x.softmax(n),
    lambda x, n: x.cumsum(axis=n),
    lambda x, n: x.flip(axes=[n]),
    lambda x, n: x.cross_entropy([0, 1], ignore_index=n),
    lambda x, n: x[n],
    lambda x, n: x[[0, n]],
    lambda x, n: x[n:],
]
TAKING_TWO = [
    lambda x, ns: x.index_select(0, ns),
    lambda x, ns: ops.index_select(x, axis=0, indices=ns),
    lambda x, ns: x.gather(axis=0, indices=ns, shape=[1, 2]),
    lambda x, ns: x.scatter_add(x[:1], 0, ns),
    lambda x, ns: x[ns],
]


@pytest.fixture(params=["python", "numpy", "torch"])
def convert(request):
    if request.param == "torch":
        return pytest.importorskip("torch").tensor
    return (lambda x: np.array(x)[()]) if request.param == "numpy" else lambda x: x


@pytest.mark.parametrize("run", [lambda f: f(Tape().leaf(ONES)), lambda f: jvp(f, [ONES], [ONES])])
def test_an_op_takes_integers_and_no_bools(convert, run):
    for calls, integers, bools in [(TAKING_ONE, 1, True), (TAKING_TWO, [1, 0], [True, False])]:
        for call in calls:
            run(lambda x: call(x, integers))  # noqa: B023
            with pytest.raises(InvalidArgument, match="integer"):
                run(lambda x: call(x, convert(bools)))  # noqa: B023


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_target_may_be_a_bool(reduction):
    logits = Tape().leaf([[0.0, 1.0], [3.0, 5.0]])
    flags, integers = (logits.cross_entropy(x, reduction=reduction) for x in ([True, False], [1, 0]))
    assert flags == integers != logits.cross_entropy([0, 0], reduction=reduction)


def test_nor_do_shapes_replays_and_groups_take_bools(convert):
    tape = Tape()
    picked = tape.leaf(ONES).index_select(0, [0, 0])
    with pytest.raises(InvalidArgument, match=r"not bools; numpy\.flatnonzero"):
        tape.replay({picked: convert([True, False])})
    with pytest.raises(InvalidArgument, match="integers for shape, not bools"):
        tape.leaf(ONES, [4, convert(True)])
    with pytest.raises(InvalidArgument, match="integers for group, not bools"):
        SGD([Parameter(ONES)]).set_group_lr(convert(False), 1)


@pytest.mark.parametrize(
    ("op", "fields"), [("index_select", {"axis": 0, "indices": (True, False)}), ("cumsum", {"axis": True})]
)
def test_nor_does_a_case_that_is_built_in_python(backend, op, fields):
    with pytest.raises(InvalidArgument, match="not bools"):
        backend.run(TapeCase((leaf(ONES), Node(op, (0,), fields)), ()))
