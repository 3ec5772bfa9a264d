"""Our sampler reads bytes as Hypothesis does, or Hypothesis could not shrink what it finds."""

import pytest
from hypothesis import strategies as st

from support import check_law, leaf
from tapelaws.checking.sampling import Sampler, hypothesis_test
from tapelaws.formats.case_json import encode_case
from tapelaws.laws import Law, select
from tapelaws.model import TapeCase
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.recipes import has_recipe


@pytest.mark.parametrize("law", select(), ids=lambda law: law.id)
def test_hypothesis_draws_the_same_case_from_the_same_bytes(law):
    drawn, cases = Sampler(law.id, law.strategy, seed=0).drawn(0), []
    hypothesis_test(law.strategy, cases.append).hypothesis.fuzz_one_input(drawn.entropy)
    assert has_recipe(law.strategy)
    assert list(map(encode_case, cases)) == [encode_case(drawn.case)]


def test_a_law_on_any_other_strategy_is_run_and_shrunk():
    def is_short(backend, case):
        assert len(backend.run(case).values) < 3

    tapes = st.integers(1, 50).map(lambda size: TapeCase((leaf(1),) * size))
    [finding] = check_law(Law("mine", "", tapes, is_short, 20), ReferenceBackend()).findings
    assert len(finding.shrunk.case.nodes) == 3
