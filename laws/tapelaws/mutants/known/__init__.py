"""The kinds of fault that real frameworks have shipped, each planted in every place where it can sit."""

from tapelaws.mutants.known import in_half_precision, in_kernels, in_ops, in_optimizers, in_shards  # noqa: F401
from tapelaws.mutants.known.kinds import KINDS, PLANTED, Kind, Planted

__all__ = ["KINDS", "PLANTED", "Kind", "Planted"]
