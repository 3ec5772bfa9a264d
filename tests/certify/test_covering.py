"""That every op meets every situation by construction, and that the reports say so."""

import json
import re
from math import prod
from pathlib import Path

import numpy as np
import pytest

from support import leaf, planted
from tapelaws.backends.remote import ELEMENTS_A_TIMEOUT, Remote
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.tape_levels import correct
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law, sampler_of
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.laws.expect import Violation
from tapelaws.model import Backward, Node, TapeCase
from tapelaws.model.tensors import DTYPES
from tapelaws.mutants.in_one_op import altered
from tapelaws.mutants.registry import backend_with
from tapelaws.ops.registry import OPS, computed
from tapelaws.ops.tallies import most_elements
from tapelaws.strategies.covering import TOPICS, field_pairs
from tapelaws.strategies.covering.placements import Placements

SUBJECT = Subject(REFERENCE)


def cases(op, topic, seed=0):
    law = law_of_certify(f"op.{op}")
    families = [family for family in law.families(SUBJECT) if family.topic == topic]
    return {family.name: sampler_of(family, law, SUBJECT, seed).drawn(0).case for family in families}


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in computed() if op.fields], ids=lambda op: op.name)
def test_a_larger_pool_has_no_pair_of_fields_that_the_design_lacks(op):
    placements = Placements(op, SUBJECT.scope)
    chosen = list(field_pairs.covering(op, SUBJECT.scope).values())
    rows = field_pairs.rows_of(op, [*chosen, *placements.sampled(2000 * placements.choices)])
    covered, possible = (
        {pair for row in some for pair in field_pairs.pairs_in(row)} for some in (rows[: len(chosen)], rows)
    )
    assert possible == covered


def test_the_pairs_that_real_faults_have_needed_are_there():
    def nodes(op):
        return [
            (case.nodes[0].fields["value"].shape, case.nodes[-1].fields)
            for case in cases(op, "fields").values()
        ]

    pairs = {(own["groups"], own["dilation"][0]) for _, own in nodes("conv") if "dilation" in own}
    assert pairs == {(groups, dilation) for groups in (1, 2, 3) for dilation in (1, 2, 3)}
    pools = [(x, own) for x, own in nodes("avg_pool") if own.get("ceil_mode")]
    assert {own["padding"][0] for _, own in pools} == {0, 1, 2}
    assert any((x[2] + 2 * own["padding"][0] - own["kernel"][0]) % own["stride"][0] for x, own in pools)


@pytest.mark.parametrize("op", computed(), ids=lambda op: op.name)
def test_every_op_has_every_topic_that_can_apply(op):
    placements = Placements(op, SUBJECT.scope)
    absent = {name for name, topic in TOPICS.items() if not any(topic.situations(placements))}
    broadcasts = op.samples.own_axes is not None and op.arity > 1
    has_settings = op.fields and op.name != "reshape"
    excused = {
        "fields": not has_settings,
        "broadcasts": not broadcasts,
        "masks": op.samples.group == "losses",
    }
    assert absent <= {"layers", *(topic for topic, is_so in excused.items() if is_so)}


@pytest.mark.parametrize("op", ["clamp", "pow", "slice", "tril"])
def test_an_op_that_some_fields_leave_flat_has_a_slope_where_it_is_shared(op):
    for case in (cases(op, "sharing", seed)["swept twice"] for seed in range(20)):
        assert REFERENCE.run(case).grads[0].any()


@pytest.mark.parametrize("op", ["add", "softmax", "sum", "max_pool", "matmul"])
def test_long_axes_are_long_and_broad(op):
    for situation in TOPICS["long axes"].situations(Placements(OPS[op], SUBJECT.scope)):
        for placement in situation.placements():
            longest = max(placement.shapes, key=prod)
            assert max(longest) > 65536
            assert 2**20 <= prod(longest) < 2**22 or len(longest) == 5
        assert situation.placements()


@pytest.mark.parametrize("op", ["conv_transpose", "avg_pool"])
def test_the_windows_along_many_channels_stay_small_enough_to_bound(op):
    """Without the limit, one placement of conv_transpose has 177 million elements, and takes 20 GB."""
    situations = {one.name: one for one in TOPICS["long axes"].situations(Placements(OPS[op], SUBJECT.scope))}
    sizes = [most_elements(OPS[op], *one[:2]) for one in situations["axis 1 past 65,536"].placements()]
    assert 2**21 < max(sizes) < 10 * 2**20


def test_a_seed_changes_the_numbers_and_not_the_situations():
    first, second = (cases("layer_norm", "constants", seed) for seed in (0, 1))
    for drawn in (first, second):
        subsets = {tuple(node.op == "constant" for node in case.nodes[:3]) for case in drawn.values()}
        assert len(subsets) == 7
    assert not np.array_equal(*(drawn["x constant"].nodes[0].fields["value"] for drawn in (first, second)))


def test_every_situation_of_an_op_is_judged_on_the_reference():
    outcome = run_law(
        law_of_certify("op.matmul").at_level("correct"),
        Subject(SUBJECT.backend, DTYPES),
        Plan(0, size="small"),
    )
    assert {topic: set(own.values()) for topic, own in outcome.situations.items()} == {
        topic: {"left out by --size" if topic in ("long axes", "over 2^24") else "judged"}
        for topic in TOPICS.keys() - {"fields", "layers"}
    }


def test_the_reports_say_what_an_op_was_put_through(cli):
    options = ("--law", "op.neg", "--seed", 0, "--json", "report.json", "--html", "report.html")
    status, output, _ = cli("certify", planted("Right"), *options, "--size", "large")
    assert status == 0, output
    assert "  long axes: 2 judged\n  over 2^24: 2 left out by --size\n" in output
    [law] = json.loads(Path("report.json").read_text())["laws"]
    assert law["situations"]["sharing"]["swept twice"] == "judged"
    assert law["situations"]["constants"] == {"x constant": "needs more in the hello"}
    assert "<li>axis 1 past 65,536</li>" in Path("report.html").read_text()
    assert re.search("left out: .*long axes by --size", cli("certify", planted("Right"), *options)[1])


def test_a_large_case_has_more_time():
    class Asked(Remote):
        def ask_about(self, case, seconds):
            return seconds

    backend = Asked(timeout=10)
    backend.process = "running"
    assert [backend.answer(TapeCase((leaf(np.ones(n)),), ())) for n in (5, 3 * ELEMENTS_A_TIMEOUT)] == [
        10,
        30,
    ]


def log_softmax_of(row):
    return TapeCase((leaf([row]), Node("log_softmax", (0,))), (Backward(1),))


def test_a_masked_value_must_be_minus_infinity():
    clamped = Subject(
        backend_with(altered("log_softmax", lambda y: np.maximum(y, -1e30)), "log_softmax", "clamped")
    )
    with np.errstate(all="ignore"):
        assert correct(SUBJECT, log_softmax_of([-np.inf, -np.inf, 1, 2])).conclusive
        assert not correct(SUBJECT, log_softmax_of([-np.inf, np.nan, 1])).conclusive
        with pytest.raises(Violation, match="-inf"):
            correct(clamped, log_softmax_of([-np.inf, 1, 2]))
