"""What our own backends have in common."""

from typing import Any, ClassVar

from tapelaws.drivers.derivatives import with_derivatives
from tapelaws.formats.features import dtypes_in
from tapelaws.formats.kinds import kind_of
from tapelaws.model.backend import FEATURES, Hello
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import Unsupported
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.model.tensors import DTYPES, HALF_DTYPES, Dtype
from tapelaws.ops.registry import OPS


class CompleteBackend:
    """It supports everything in its dtypes, and has a method `run_KIND` for each kind of case."""

    name: str
    dtypes: ClassVar[tuple[Dtype, ...]] = DTYPES

    def has_optimizer(self, name: str) -> bool:
        return True

    def hello(self) -> Hello:
        rules = {
            name: ("lr", *rule.defaults) for name, rule in OPTIMIZERS.items() if self.has_optimizer(name)
        }
        return Hello(self.name, self.dtypes, tuple(OPS), FEATURES, rules=rules, layouts=LAYOUTS)

    def run(self, case: Any) -> Any:
        for dtype in dtypes_in(case):
            if dtype in HALF_DTYPES and dtype not in self.dtypes:
                raise Unsupported(
                    f"{self.name} has no {dtype}, only {' and '.join(self.dtypes)}; the reference has it"
                )
        run = getattr(self, f"run_{kind_of(case).name}")
        return with_derivatives(case, run) if isinstance(case, TapeCase) else run(case)
