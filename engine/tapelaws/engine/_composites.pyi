# Written by ci/generate.py. Change the source, and run it again.

from collections.abc import Sequence

from numpy.typing import ArrayLike

from tapelaws.engine._native import Tensor

class Composites:
    def conv(
        self,
        weight: Tensor | ArrayLike,
        bias: Tensor | ArrayLike | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
    ) -> Tensor: ...
    def rms_norm(self, weight: Tensor | ArrayLike, eps: float = 1e-06) -> Tensor: ...
    def sigmoid(self) -> Tensor: ...
