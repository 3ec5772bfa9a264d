"""That a default run catches the faults from public bug reports, and passes the same op without them."""

import pytest

from tapelaws.certify.catalogue import law_of_certify
from tapelaws.checking.examining import Plan
from tapelaws.checking.graded import Verdict
from tapelaws.checking.judging import judged
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject

pytest.importorskip("torch")
from certify.reported_faults import FAULTS, shows


@pytest.mark.parametrize("name", FAULTS)
def test_a_reported_fault_is_caught(name):
    fault = FAULTS[name]
    assert shows(fault)
    law = law_of_certify(fault.law).at_level("correct")
    # PyTorch's own batch_norm fails a few cases before those that show the planted fault.
    plan = Plan(0, effort=0, most_findings=12 if fault.op == "batch_norm" else 1)
    failed = [finding.found.case for finding in run_law(law, Subject(fault.backend), plan).findings]
    assert any(isinstance(judged(law, "correct", Subject(fault.right), case), Verdict) for case in failed)
