"""What a run that passed has shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tapelaws.testing.intervals import SIGMAS


@dataclass(frozen=True)
class Report:
    kernel: str
    rounding: str
    """The tightest that the kernel kept in every case: `once`, `matmul` or `as_written`."""
    arithmetic: str
    cases: int
    statistical_cases: int
    """Those that also had the statistical test."""
    judged: Mapping[str, int]
    """For each output and gradient, the cases in which zeros would have failed."""
    notes: Sequence[str]
    """What was left unchecked."""
    has_one_shape: bool = False

    def __str__(self) -> str:
        lines = [
            f"{self.kernel} is correct in {self.cases} cases, and keeps rounding={self.rounding!r} "
            f"(arithmetic={self.arithmetic!r})",
            "cases whose bounds were tight enough to fail a tensor of zeros: "
            + ", ".join(f"{name} in {n}" for name, n in self.judged.items()),
        ]
        if self.statistical_cases:
            test = f"a statistical test, at {SIGMAS} standard deviations"
            lines.append(f"{self.statistical_cases} cases also passed {test}")
        if self.has_one_shape:
            lines.append(
                "only the examples' shapes were tried: give inputs= and sizes= to find faults at others"
            )
        return "\n  ".join([*lines, *self.notes])
