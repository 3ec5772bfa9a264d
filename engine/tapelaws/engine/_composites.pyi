# Written by ci/generate.py. Change the source, and run it again.

from numpy.typing import ArrayLike

from tapelaws.engine._native import Tensor

class Composites:
    def rms_norm(self, weight: Tensor | ArrayLike, eps: float = 1e-06) -> Tensor: ...
    def sigmoid(self) -> Tensor: ...
