"""PyTorch's tensors and dtypes as NumPy's, and back."""

from typing import Any

import numpy as np
import torch

from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import ALL_DTYPES, Array, Dtype, numpy_dtype


def dtype_named(dtype: Any) -> Dtype:
    """Integers and booleans that we compute are held in float32."""
    name = str(dtype).removeprefix("torch.")
    if name in ALL_DTYPES:
        numpy_dtype(name)
        return name
    if dtype.is_floating_point or dtype.is_complex:
        raise Unsupported(f"there is no dtype {name}: tapelaws has {', '.join(ALL_DTYPES)}")
    return "float32"


def to_numpy(x: Any) -> Array:
    """A copy."""
    if x.is_floating_point() or x.is_complex():
        dtype = dtype_named(x.dtype)
        return np.asarray(x.detach().cpu().double().numpy(force=True).astype(dtype))
    return np.array(x.numpy(force=True))


def from_numpy(array: Array) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(np.array(array))
