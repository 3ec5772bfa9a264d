# Written by ci/generate.py. Change the source, and run it again.

from tapelaws.engine._native import Tensor

class Composites:
    def sigmoid(self) -> Tensor: ...
