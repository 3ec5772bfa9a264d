"""A batch of inputs, and of the tokens that follow them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import Array


class LMBatch(NamedTuple):
    """Two int64 arrays of shape (batch_size, seq_len)."""

    inputs: Array
    targets: Array

    @property
    def batch_size(self) -> int:
        return len(self.inputs)

    @property
    def seq_len(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def num_tokens(self) -> int:
        """Padding included."""
        return self.inputs.size

    @staticmethod
    def from_sequences(sequences: Sequence[Sequence[int]], pad_id: int, eos_id: int) -> "LMBatch":
        """A last token is never an input. Its target is `eos_id`, where the row has room for that."""
        if any(len(sequence) == 0 for sequence in sequences):
            raise InvalidArgument("a sequence needs at least one token")
        length = max((max(len(sequence) - 1, 1) for sequence in sequences), default=0)
        inputs, targets = np.full((2, len(sequences), length), pad_id, np.int64)
        for row, sequence in enumerate(sequences):
            inputs[row, : len(sequence) - 1] = sequence[:-1]
            targets[row, : len(sequence)] = [*sequence[1:], eos_id][:length]
        return LMBatch(inputs, targets)
