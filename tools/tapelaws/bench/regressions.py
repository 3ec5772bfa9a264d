"""Compares a run with an older one."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import median

from tapelaws.bench.report import Conditions, Outcome, Report, Row
from tapelaws.bench.table import in_mebibytes, in_time_units
from tapelaws.bench.workloads import Workload
from tapelaws.model.refusals import InvalidArgument

MARGIN = 1.1
MEMORY_NOISE_BYTES = 4 << 20


@dataclass(frozen=True)
class Comparison:
    regressions: list[str]
    remarks: list[str]
    compared: int

    def lines(self, old_name: str) -> list[str]:
        verdict = f"{len(self.regressions) or 'no'} regression{'s' * (len(self.regressions) != 1)}"
        heading = f"Against {old_name}: {verdict} in {self.compared} workload{'s' * (self.compared != 1)}"
        return [heading, *(f"  {line}" for line in self.regressions + self.remarks)]


def require_comparable(old: Report, conditions: Conditions, workloads: Sequence[Workload]) -> None:
    for key, then in asdict(old.conditions).items():
        if then != (now := getattr(conditions, key)):
            raise InvalidArgument(f"it was measured with {key} = {then}, and this run has {now}")
    if not _timed_rows(old).keys() & {(workload.name, workload.about) for workload in workloads}:
        raise InvalidArgument("it has a time for none of the chosen workloads")


def compare(old: Report, new: Report) -> Comparison:
    before, regressions, remarks = _timed_rows(old), [], []
    if old.backend != new.backend:
        remarks.append(f"note: that run timed {old.backend}")
    remarks += [
        f"note: that run's {key} was {then}"
        for key, then in old.hardware.items()
        if then != new.hardware.get(key, then)
    ]
    pairs = [(before[row.name, row.about], row) for row in new.rows if (row.name, row.about) in before]
    for then, now in pairs:
        drift = _drift(then, now)
        for label, a, b in (
            (now.name, then.backend, now.backend),
            (f"{now.name}, strict", then.strict, now.strict),
        ):
            if a and b and a.timed:
                regressions += [f"REGRESSION {label}: {change}" for change in _worsenings(a, b, drift)]
                if b.timed and b.time.high * MARGIN < a.time.low * min(drift, 1):
                    remarks.append(f"faster {label}: {_change(a, b)}")
    return Comparison(regressions, remarks, len(pairs))


def _timed_rows(report: Report) -> dict[tuple[str, str], Row]:
    """The description holds the shapes, so a workload that has changed is not taken for its old self."""
    return {(row.name, row.about): row for row in report.rows if row.backend.timed}


def _drift(then: Row, now: Row) -> float:
    """How much slower the machine itself has become, going by the peers."""
    shared = [(then.peers[name], peer) for name, peer in now.peers.items() if name in then.peers]
    return median([b.time.median / a.time.median for a, b in shared if a.timed and b.timed] or [1])


def _worsenings(then: Outcome, now: Outcome, drift: float) -> Iterator[str]:
    if not now.timed:
        yield f"no longer timed: {now.why}"
        return
    if now.time.low > then.time.high * MARGIN * max(drift, 1):
        yield _change(then, now)
    old_peak, peak = then.peak_bytes, now.peak_bytes
    if old_peak is not None and peak is not None and peak > old_peak * MARGIN + MEMORY_NOISE_BYTES:
        yield f"peak memory from {in_mebibytes(old_peak)} to {in_mebibytes(peak)} MiB"


def _change(then: Outcome, now: Outcome) -> str:
    a, b = then.time.median, now.time.median
    return f"from {in_time_units(a)} to {in_time_units(b)} ({b / a:.2f} times)"
