"""The tape as users make it: by the names of a profile and a device."""

from tapelaws.engine import _native
from tapelaws.engine.devices import device_named
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.tensors import PROFILES, Profile


class Tape(_native.Tape):
    """Records operations on tensors, and sweeps gradients back through them."""

    def __init__(self, profile: Profile = "strict", device: str = "cpu") -> None:
        if profile not in PROFILES:
            raise InvalidArgument(no_such("profile", profile, PROFILES))
        super().__init__(device_named(device), profile == "fast")

    def __repr__(self) -> str:
        return f"<Tape of {len(self)} nodes, profile={self.profile!r}, device={self.device!r}>"
