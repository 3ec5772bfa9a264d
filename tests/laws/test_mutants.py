import pytest

from support import check_law
from tapelaws.laws import select
from tapelaws.model.refusals import BackendFault
from tapelaws.mutants import MUTANTS
from tapelaws.reference.backend import ReferenceBackend


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_a_default_run_of_its_law_catches_the_mutant(mutant):
    [law] = select(mutant.caught_by)
    findings = check_law(law, mutant.backend, effort=0).findings
    assert findings, f"{mutant.name} survives {law.id}"
    assert not isinstance(findings[0].found.error, BackendFault), "a crash is not the fault that was planted"
    law.check(ReferenceBackend(), findings[0].found.case)


def test_every_law_has_a_mutant():
    assert {mutant.caught_by for mutant in MUTANTS.values()} == {law.id for law in select()}


@pytest.mark.parametrize("name", ["dropped_contribution", "overwritten_contribution", "doubled_contribution"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_failure_shrinks_to_a_few_nodes_and_plain_numbers(name, seed):
    [law] = select("backward.chain_rule")
    case = check_law(law, MUTANTS[name].backend, seed=seed).findings[0].shrunk.case
    assert len(case.nodes) <= 5
    values = [node.fields["value"] for node in case.nodes if not node.args]
    assert all(value.size <= 2 and (value == value.round()).all() for value in values)
