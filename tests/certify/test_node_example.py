"""examples/node/pipe.js, with a tiny library, and with TensorFlow.js where that is installed."""

import json
import shutil
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="it needs Node")
NEGATION = """
import { serve } from "%s";
const negated = ({ shape, data }) => ({ shape, data: data.map((x) => -x) });
await serve({
  hello: { name: "neg", dtypes: ["float32", "float64"], features: ["seed"], limits: { max_nodes: 2 } },
  ops: { leaf: (x) => x, neg: ([x]) => (console.log("noise"), negated(x)) },
  gradients(forward, [x], [g]) {
    const [y] = forward([x]), cotangent = g ?? { shape: x.shape, data: x.data.map(() => 1) };
    return [[y], [y === x ? cotangent : negated(cotangent)]];
  },
});
"""
CAST = """
import { serve } from "%s";
const as = (Type, { shape, data }) => ({ shape, data: Type.from(data) });
await serve({
  hello: { name: "cast", dtypes: ["float32", "float64"], features: ["seed"], limits: { max_nodes: 2 } },
  ops: { leaf: (x) => x, cast: ([x], { dtype }) => as(dtype === "float32" ? Float32Array : Float64Array, x) },
  gradients: (forward, [x], [g]) => [
    forward([x]),
    [as(x.data.constructor, g ?? { shape: x.shape, data: x.data.map(() => 1) })],
  ],
});
"""


def test_a_cotangent_after_a_cast_has_its_own_dtype(cli):
    Path("cast.mjs").write_text(CAST % (ROOT / "examples/node/pipe.js").as_uri())
    status, output, _ = cli("certify", "--command=node cast.mjs", "--law=op.cast", "--size=small", "--seed=0")
    assert status == 0, output


def test_the_plumbing_keeps_every_bit_and_answers_an_empty_backward(cli):
    Path("neg.mjs").write_text(NEGATION % (ROOT / "examples/node/pipe.js").as_uri())
    command = ("--command", "node neg.mjs")
    status, output, _ = cli(
        "certify", *command, "--law=op.neg", "--require=bitwise", "--scale=0.3", "--seed=0"
    )
    assert status == 0, output
    nodes = [{"op": "leaf", "value": {"shape": [], "data": [1]}}, {"op": "neg", "args": [0]}]
    Path("case.json").write_text(json.dumps({"kind": "tape", "nodes": nodes}))
    assert json.loads(cli("run", "case.json", *command)[1]) == {"values": [None] * 2, "grads": [None] * 2}


@pytest.mark.skipif(not (ROOT / "examples/node/node_modules").exists(), reason="it needs npm install there")
@pytest.mark.parametrize(("law", "status"), [("op.tanh", 0), ("rule.adam", 0), ("rule.adadelta", 1)])
def test_tensorflow_js(cli, law, status):
    command = ("--command", f"node {ROOT}/examples/node/tfjs.js")
    assert cli("certify", *command, "--law", law, "--scale=0.1", "--seed=0")[0] == status
