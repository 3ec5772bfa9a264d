"""What a strategy may put into a case."""

from collections.abc import Collection
from dataclasses import dataclass, field

from tapelaws.formats.declared_limits import NO_LIMITS, Limits
from tapelaws.model.backend import FEATURES, Hello
from tapelaws.model.tensors import ALL_DTYPES, DTYPES, HALF_DTYPES, PROFILES, Dtype, Profile, numpy_dtype
from tapelaws.ops.registry import OPS


@dataclass(frozen=True)
class Scope:
    dtypes: tuple[Dtype, ...] = DTYPES
    profiles: tuple[Profile, ...] = PROFILES
    ops: Collection[str] = field(default_factory=lambda: OPS)
    """By default all of them, those that are registered later too."""
    features: tuple[str, ...] = FEATURES
    corners: bool = True
    """Also what only our specification settles: huge exponents and steps, crossed bounds, rows of no
    elements, and the axes of a 0-d tensor."""
    limits: Limits = NO_LIMITS
    casts: tuple[Dtype, ...] = ()
    """The dtypes that a tape may cast to, if not just `dtypes`."""
    arithmetic: str = "ieee"

    def __post_init__(self) -> None:
        for dtype in (*self.dtypes, *self.casts):
            numpy_dtype(dtype)

    @staticmethod
    def of(hello: Hello, limits: Limits = NO_LIMITS) -> "Scope":
        dtypes = tuple(dtype for dtype in ALL_DTYPES if dtype in hello.dtypes)
        return Scope(
            dtypes, ("strict",), tuple(hello.ops), tuple(hello.features), False, limits, (), hello.arithmetic
        )

    @property
    def is_half(self) -> bool:
        return all(dtype in HALF_DTYPES for dtype in self.dtypes)

    def is_coarse(self, dtype: str) -> bool:
        """Whether the operands of a product may have few bits in that dtype."""
        return dtype in HALF_DTYPES or (dtype, self.arithmetic) == ("float32", "tf32")

    def has(self, *names: str) -> bool:
        """Whether each is one of its ops or features."""
        return all(name in self.ops or name in self.features for name in names)


EVERYTHING = Scope()
