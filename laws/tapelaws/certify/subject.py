"""The backend that is being certified, and what is known of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tapelaws.laws.twins import leaf
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.refusals import Unavailable
from tapelaws.model.tensors import PROFILES, Profile, same_bits
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.scope import Scope

REFERENCE = ReferenceBackend()


class Subject:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.hello = backend, backend.hello()
        self._last: tuple[Case, Any] | None = None

    def answer(self, case: Case) -> Any:
        """The levels share one answer to a case."""
        if self._last is None or self._last[0] is not case:
            self._last = (case, self.run(case))
        return self._last[1]

    def run(self, case: Any) -> Any:
        return self.backend.run(case)

    @cached_property
    def scope(self) -> Scope:
        """Its profiles are those under which a long sum or product has the reference's bits, if any."""
        scope = Scope.of(self.hello)
        followed = tuple(profile for profile in PROFILES if self._follows(scope, profile))
        return replace(scope, profiles=followed or ("strict",))

    def _follows(self, scope: Scope, profile: Profile) -> bool:
        op = next((op for op in ("sum", "matmul") if scope.has("leaf", op)), None)
        if op is None or not scope.dtypes:
            return profile == "strict"
        value = np.random.default_rng(0).uniform(-2, 2, (40, 40)).astype(scope.dtypes[0])
        node = Node("sum", (0,), {"axes": (1,)}) if op == "sum" else Node("matmul", (0, 0))
        case = TapeCase((leaf(value), node), (Backward(1),), scope.dtypes[0], profile)
        try:
            return same_bits(self.run(case).values[1], REFERENCE.run(case).values[1])
        except Unavailable:
            raise
        except Exception:  # The laws will meet this fault too, and report it.
            return False
