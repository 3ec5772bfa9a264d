"""The laws of `check` as Hypothesis tests, which `pytest --tapelaws-check` adds."""

import math
import re
from collections.abc import Callable

import hypothesis
from hypothesis import HealthCheck, settings

from tapelaws.checking.failures import account_of
from tapelaws.laws.expect import Unjudged, Violation
from tapelaws.laws.registry import Law
from tapelaws.model.backend import Backend, Case

USUAL_EXAMPLES = 100
"""Hypothesis's default. A profile scales each law's own number of cases by its `max_examples` over this."""
_SIZE_CHECKS = (HealthCheck.too_slow, HealthCheck.data_too_large, HealthCheck.large_base_example)


def as_test(law: Law, backend: Backend, profile: settings | None = None) -> Callable[[], None]:
    def test(case: Case) -> None:
        try:
            law.check(backend, case)
        except Unjudged:
            hypothesis.reject()
        except Violation as violation:
            violation.add_note("\n".join(account_of(case, violation)))
            raise

    # The example database knows a test by its name, which must be an identifier.
    test.__name__ = test.__qualname__ = re.sub(r"\W", "_", f"test_{law.id}_on_{backend.hello().name}")
    profile = profile or settings()
    examples = math.ceil(law.examples * profile.max_examples / USUAL_EXAMPLES)
    unchecked = {*profile.suppress_health_check, *_SIZE_CHECKS}
    own = settings(profile, max_examples=examples, deadline=None, suppress_health_check=unchecked)
    return own(hypothesis.given(law.strategy)(test))
