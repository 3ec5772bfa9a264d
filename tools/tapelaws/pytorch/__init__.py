"""The one way in from PyTorch: a function of its tensors is read as a function of ours."""

from typing import TYPE_CHECKING, Any

from tapelaws.model.tensors import Profile

if TYPE_CHECKING:
    from tapelaws.pytorch.converting.model import ConvertedModel

__all__ = ["convert"]


def convert(
    module: Any, *example_inputs: Any, profile: Profile = "fast", device: str = "cpu", seed: int = 0
) -> "ConvertedModel":
    """A copy of an `nn.Module` that runs on the engine.

    The module is traced on the example inputs, if any, so an op that cannot be converted is an error here.
    """
    from tapelaws.pytorch.converting.model import ConvertedModel  # The importer alone needs no engine.

    return ConvertedModel(module, example_inputs, profile, device, seed)
