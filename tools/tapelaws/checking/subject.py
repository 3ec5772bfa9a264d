"""The backend that is being judged, and what is known of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tapelaws.backends.foreign import run_guarded
from tapelaws.backends.support import broken_limit, limits_of, undeclared
from tapelaws.checking.kinds import sites_of
from tapelaws.checking.muon_probe import keeps_its_dtype
from tapelaws.checking.traits import are_among, in_full
from tapelaws.laws.twins import leaf
from tapelaws.model.backend import FEATURES, Backend, Case, Hello
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.error_models import ErrorModel, arithmetic_named
from tapelaws.model.optimizer_cases import OptimizerCase, leaf_specs
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import InvalidArgument, Refusal, Unavailable, Unsupported, located, no_such
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.model.tensors import ALL_DTYPES, HALF_DTYPES, PROFILES, Dtype, Profile, same_bits
from tapelaws.ops.registry import OPS
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.scope import Scope

REFERENCE = ReferenceBackend()


class Subject:
    def __init__(self, backend: Backend, dtypes: Sequence[str] = ()) -> None:
        """`dtypes` are those that the user has asked for, if any."""
        self.backend, self._hello, self.asked_dtypes = backend, backend.hello(), tuple(dtypes)
        for dtype in dtypes:
            if dtype not in ALL_DTYPES:
                raise InvalidArgument(no_such("dtype", dtype, ALL_DTYPES))
            if dtype not in self._hello.dtypes:
                listed = ", ".join(self._hello.dtypes) or "no dtype"
                raise InvalidArgument(f"{self._hello.name} has no {dtype}: its hello lists {listed}")
        self.model = ErrorModel(arithmetic_named(self._hello.arithmetic))
        self.limits = limits_of(self._hello)
        with located("limits.without"):
            self._avoided = [in_full(traits) for traits in self.limits.without]
            for traits in self._avoided:
                if len(traits) == 1 and traits <= {*OPS, *OPTIMIZERS, *ALL_DTYPES, *FEATURES, *LAYOUTS}:
                    raise InvalidArgument(f"leave {min(traits)!r} out of the hello instead")
        self.raised: list[Refusal] = []
        """What the backend has raised. Any other exception in a judge is our own."""
        self._last: tuple[Case, Any] | None = None

    def hello(self) -> Hello:
        return self._hello

    def pins(self, rule: str) -> Mapping[str, Any]:
        """Those of the hello. A Muon that is found to keep its dtype is also held to that."""
        own = self._hello.pinned.get(rule, {})
        is_open = rule == "muon" and "bfloat16_iteration" not in own and self._hello.dialect == "torch"
        return {**own, "bfloat16_iteration": "never"} if is_open and self.muon_keeps_its_dtype else own

    @cached_property
    def muon_keeps_its_dtype(self) -> bool:
        raised = list(self.raised)
        answer = keeps_its_dtype(self._hello, self.run)
        self.raised[:] = raised
        return answer

    def as_meant(self, case: OptimizerCase) -> OptimizerCase:
        pinned = {spec.rule: self.pins(spec.rule) for spec in leaf_specs(case.spec)}
        return replace(self._hello, pinned=pinned).as_meant(case)

    def answer(self, case: Case) -> Any:
        """The levels share one answer to a case."""
        if self._last is None or self._last[0] is not case:
            self._last = (case, self.run(case))
        return self._last[1]

    def forget(self) -> None:
        self._last = None

    def run(self, case: Any) -> Any:
        try:
            if self._avoids(case):
                raise Unsupported("the case breaks the backend's limit without")
            return run_guarded(self.backend, case)
        except Refusal as error:
            self.raised.append(error)
            raise

    def admits(self, case: Case) -> bool:
        """Whether a valid case uses only what the hello lists, and lies within its limits."""
        return not any(undeclared(self._hello, case)) and self.is_within_limits(case)

    def is_within_limits(self, case: Case) -> bool:
        return not (broken_limit(self.limits, case) or self._avoids(case))

    def _avoids(self, case: Case) -> bool:
        sites = sites_of(case) if self._avoided else {}
        return any(are_among(traits, sites) for traits in self._avoided)

    @cached_property
    def scope(self) -> Scope:
        """Its profiles are those under which a long sum or product has the reference's bits, if any."""
        scope = Scope.of(self._hello, self.limits)
        if self.asked_dtypes:
            scope = replace(scope, dtypes=tuple(one for one in scope.dtypes if one in self.asked_dtypes))
        followed = tuple(profile for profile in PROFILES if self._follows(scope, profile))
        return replace(scope, profiles=followed or ("strict",))

    @property
    def sampled_dtypes(self) -> list[Dtype]:
        """Beside a wider dtype, one of 16 bits gets only some of its cases, unless it is asked for."""
        is_full = self.asked_dtypes or self.scope.is_half
        return [] if is_full else [dtype for dtype in self.scope.dtypes if dtype in HALF_DTYPES]

    def _follows(self, scope: Scope, profile: Profile) -> bool:
        op = next((op for op in ("sum", "matmul") if scope.has("leaf", op)), None)
        if op is None or not scope.dtypes:
            return profile == "strict"
        value = np.random.default_rng(0).uniform(-2, 2, (40, 40)).astype(scope.dtypes[0])
        node = Node("sum", (0,), {"axes": (1,)}) if op == "sum" else Node("matmul", (0, 0))
        case = TapeCase((leaf(value), node), (Backward(1),), scope.dtypes[0], profile)
        try:
            values = self.run(case).values
        except Unavailable:
            raise
        except Refusal:  # The laws will meet this fault too, and report it.
            return False
        return len(values) == 2 and same_bits(values[1], REFERENCE.run(case).values[1])
