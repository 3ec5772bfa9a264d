"""The host's kernels for whole layers give the bits of the composites, on shapes that span several bands."""

import numpy as np
import pytest

from tapelaws import ops
from tapelaws.engine import _native, composites

DEVICES = [_native.cpu_device(isa, threads, 1) for isa in _native.instruction_sets() for threads in (1, 3)]
HIDDEN = -np.inf


def bits(device, name, operands, fields, fast, spoil=lambda seed: None):
    tape = _native.Tape(device, fast)
    leaves = [tape.leaf(x) for x in operands[:3]]
    y = getattr(ops, name)(*leaves, *map(tape.constant, operands[3:]), **fields)
    seed = np.random.default_rng(1).uniform(-2, 2, y.shape).astype(y.dtype)
    spoil(seed)
    y.backward(seed)
    return [np.where(np.isnan(x), np.nan, x).tobytes() for x in (y.value, *(x.grad for x in leaves))]


def assert_as_the_composite(monkeypatch, *given):
    got = [bits(device, *given) for device in DEVICES]
    monkeypatch.setattr(composites, "host_layer", lambda *_: None)
    expected = bits(DEVICES[0], *given)
    assert [[a == b for a, b in zip(one, expected, strict=True)] for one in got] == [
        [True] * len(expected)
    ] * len(got)


def drawn(shapes, dtype="float32"):
    generator = np.random.default_rng(0)
    return [generator.uniform(-2, 2, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "shapes", "fields"),
    [
        ("conv", [(2, 40, 19, 23), (7, 40, 3, 3), (7,)], {"padding": (1, 1)}),
        ("conv", [(35, 4, 9, 9), (6, 2, 3, 2)], {"groups": 2, "stride": (2, 3), "dilation": (2, 1)}),
        ("conv", [(3, 150, 18, 17), (270, 150, 1, 1)], {}),
        ("conv", [(2, 3, 41, 38), (5, 3, 7, 7)], {"stride": (2, 2), "padding": (3, 3)}),
        ("conv", [(2, 200, 21, 21), (3, 200, 1, 1)], {"stride": (2, 2)}),
        ("conv", [(2, 3, 700), (3, 1, 5), (3,)], {"groups": 3, "padding": (6,)}),
        ("conv", [(1, 2, 30, 11), (2, 2, 3, 5)], {"padding": (4, 6), "dilation": (1, 3)}),
        ("max_pool", [(2, 3, 29, 40)], {"kernel": (3, 3), "stride": (2, 2), "padding": (1, 1)}),
        ("max_pool", [(2, 3, 101)], {"kernel": (4,), "stride": (3,), "ceil_mode": True}),
        ("batch_norm", [(5, 4, 31, 33), (4,), (4,)], {}),
        ("batch_norm", [(70, 5), (5,), (5,)], {"eps": 0.25}),
        ("attention", [(2, 4, 110, 20), (2, 2, 110, 20), (2, 2, 110, 9)], {"causal": True}),
        ("attention", [(1, 2, 60, 8), *[(1, 2, 300, 8)] * 2, (60, 300)], {"scale": 0.3}),
        ("attention", [(1, 1, 300, 3), *[(1, 1, 70, 3)] * 2], {"causal": True}),
    ],
)
def test_a_layer(monkeypatch, name, shapes, fields, dtype, fast):
    assert_as_the_composite(monkeypatch, name, drawn(shapes, dtype), fields, fast)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38, -0.0, -1e-45])
@pytest.mark.parametrize("place", ["q", "k", "v", "mask", "gradient"])
def test_attention_skips_hidden_keys_only_where_no_bit_changes(monkeypatch, place, value, causal):
    q, k, v, mask = drawn([(2, 2, 100, 4), (2, 1, 100, 4), (2, 1, 100, 4), (2, 1, 100, 100)])
    mask[0, :, :, 70:] = mask[1, :, 50:, 30:] = mask[:, :, 7] = HIDDEN
    spoilt = {
        "q": q[:, 0, 3],
        "k": k[:, :, -1],
        "v": v[..., :90, 0] if abs(value) < 1 else v[:, :, -1],
        "mask": mask[0, 0, 20, 2:3],
    }
    spoilt.get(place, np.zeros(()))[...] = value

    def spoil(seed):
        if place == "gradient":
            seed[:, :, 5] = value

    assert_as_the_composite(monkeypatch, "attention", [q, k, v, mask], {"causal": causal}, True, spoil)
