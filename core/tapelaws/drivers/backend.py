"""What our own backends have in common."""

from typing import Any

from tapelaws.drivers.derivatives import with_derivatives
from tapelaws.formats.kinds import kind_of
from tapelaws.model.backend import FEATURES, Hello
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.model.tensors import DTYPES
from tapelaws.ops.registry import OPS


class CompleteBackend:
    """It supports everything, and has a method `run_KIND` for each kind of case."""

    name: str

    def hello(self) -> Hello:
        rules = {name: ("lr", *rule.defaults) for name, rule in OPTIMIZERS.items()}
        return Hello(self.name, DTYPES, tuple(OPS), FEATURES, rules=rules, layouts=LAYOUTS)

    def run(self, case: Any) -> Any:
        run = getattr(self, f"run_{kind_of(case).name}")
        return with_derivatives(case, run) if isinstance(case, TapeCase) else run(case)
